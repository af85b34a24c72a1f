#include <fmt/core.h>

#include "base/hash.h"
#include "protocols/state/state_protocol.h"
#include "stack/signals.h"

namespace covey {

/// Members hold the same state if both their last view and their subgroup in the merge are the
/// same. The first alone would not do, since a member that stood still has seen no view without the
/// others.
void StateTransfer::dispute(const ViewId& last_view, const ViewId& subgroup) {
  disputed_ = true;
  attempt_.reset();
  retry_timer_.stop();
  if (serving_) abort_serving();
  if (holding_ != Header::CURRENT) return;
  holding_ = Header::OUTDATED;
  claim_.set_subgroup(fmt::format("{} {} {} {}", last_view.number, on_wire(last_view.creator),
                                  subgroup.number, on_wire(subgroup.creator)));
  claim_.set_had_leader(leader_status_.led);
  report_current(false);
}

/// With FLUSH, multicasts are never carried into another view. So two members with the same state
/// keep back the same multicasts, and can both win, only if they have passed through the same
/// views.
void StateTransfer::note_passage(const ViewId& from) {
  const std::string path =
      fmt::format("{} {} {}", claim_.subgroup(), from.number, on_wire(from.creator));
  claim_.set_subgroup(std::to_string(stable_hash(path)));
}

/// This is done for each view, because a contest ends with the view in which it began.
void StateTransfer::call_for_contest() {
  chooser_.close();
  if (chooser_of(*view_) == self_id()) {
    if (disputed_ || disputed_view_ == view_->id.number) chooser_.open(view_, connect_.quorum);
  } else if (disputed_) {
    Header header = header_of(Header::DISPUTE);
    header.set_view(view_->id.number);
    send(chooser_of(*view_), header);
  }
}

/// A member calls for a contest before it answers the chooser, so a call that arrives late does not
/// start a second one.
void StateTransfer::take_dispute(std::uint64_t view_number) {
  disputed_view_ = std::max(disputed_view_, view_number);
  if (view_number == view_->id.number && !chooser_.is_open()) call_for_contest();
}

/// False if the chooser's probe is not to be answered yet, or not at all.
bool StateTransfer::prepare_claim(Asker& asker) {
  if (asker.probe->view() < view_->id.number) {
    asker.probe.reset();
    return false;
  }
  if (!yields()) return true;
  if (replacing_) return false;
  dispute(view_->id, {});
  if (holding_ != Header::OUTDATED || !asker.probe->ask_application()) return true;
  if (asker.summary_request == 0) {
    env().pass_up(builtin_signal(SummaryWanted{asker.summary_request = ++summary_requests_}));
  }
  return false;
}

void StateTransfer::on_summary(const StateSummary& summary) {
  for (auto& [member, asker] : askers_) {
    if (asker.summary_request == summary.request) answer_probe(member, asker, summary);
  }
}

void StateTransfer::take_verdict(MemberId from, const Header& verdict) {
  if (!disputed_ || verdict.view() != view_->id.number || from != chooser_of(*view_)) return;
  disputed_ = false;
  if (verdict.won() && holding_ == Header::OUTDATED) {
    lineage_.chosen_view = view_->id.number;
    become_current();
  } else {
    if (holding_ == Header::OUTDATED) {
      env().log(LogLevel::warning, "after a merge, this member's state gives way to another");
    }
    // If another contest begins before the transfer, the winners must not seem to hold this state.
    claim_.set_subgroup(std::to_string(on_wire(self_id())));
    // If the members with the winning state disappear, a state that has seen no multicast is no
    // better than a joiner's.
    if (lineage_.history == 0) holding_ = Header::INITIAL;
    probe();
  }
  answer_probes();
}

}  // namespace covey
