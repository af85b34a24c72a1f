#include "protocols/failure/verify_suspect.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "group/failure.pb.h"
#include "protocols/control.h"
#include "stack/indexed_view.h"
#include "stack/registry.h"
#include "stack/signals.h"
#include "stack/timer.h"

namespace covey {
namespace {

/// The timeout is counted as this many rounds of questions, so that a member which is paused
/// meanwhile still asks this often.
constexpr int verification_rounds = 10;
/// For a member whose port is known to have closed.
constexpr int closed_port_rounds = 3;
constexpr std::size_t witnesses_per_round = 3;
/// In a large view a witness is seldom watching the suspect. It agrees once this many pings, over
/// at least this many rounds, have gone unanswered.
constexpr int pings_to_concur = 3;
/// Keeps a message within the smallest datagram.
constexpr std::size_t max_suspects_per_message = 32;

class VerifySuspect final : public ControlProtocol {
 public:
  VerifySuspect(Environment& environment, const Attributes& attributes)
      : ControlProtocol(environment),
        round_(attributes.duration("timeout") / verification_rounds) {}

  void handle_up(Batch&& batch) override;
  void notify_up(Event&& event) override;
  void notify_down(Event&& event) override;

 private:
  using Kind = wire::Verification::Kind;
  struct Case {
    int rounds = 0;
    int rounds_needed = verification_rounds;
    LeaveReason reason = LeaveReason::unreachable;
    bool concurred = false;
    bool failed = false;
  };

  /// A witness's attempts to reach a member that it does not suspect itself.
  struct Search {
    TimePoint first;
    TimePoint last;
    int pings = 0;
  };

  void on_port_closed(const PortClosed& closed);
  void open_case(MemberId suspect);
  void acquit(MemberId suspect);
  void run_round();
  void convict_overdue();
  std::vector<MemberId> unsuspected() const;
  bool searched_in_vain(MemberId suspect);
  void act_as_witness(const Contact& asker, const wire::Verification& request);
  void tell(const Contact& to, Kind kind, MemberId asker,
            const std::vector<MemberId>& suspects = {});
  bool is_peer(MemberId member) const {
    return view_ && member != self_id() && view_->contains(member);
  }

  Duration round_;
  std::shared_ptr<const IndexedView> view_;
  std::map<MemberId, Case> cases_;
  std::vector<MemberId> witnesses_;  ///< In a large view.
  std::map<MemberId, Search> searches_;
  Timer timer_{env(), [this] { run_round(); }};
  std::uint64_t& suspicions_ = env().counter("suspicions");
};

void VerifySuspect::notify_down(Event&& event) {
  if (const auto* change = std::get_if<ViewChange>(&event)) {
    view_ = IndexedView::of(*change);
    for (const auto& [member, reason] : view_->view().departed) {
      cases_.erase(member.id);
      searches_.erase(member.id);
    }
    // GMS forgets a verdict if it has since heard of the suspect in another view.
    for (const auto& [suspect, verdict] : cases_) {
      if (verdict.failed) env().pass_up(builtin_signal(Failed{suspect, verdict.reason}));
    }
  }
  env().pass_down(std::move(event));
}

void VerifySuspect::notify_up(Event&& event) {
  if (const auto* suspicion = std::get_if<Suspicion>(&event)) {
    return suspicion->suspected ? open_case(suspicion->member) : acquit(suspicion->member);
  }
  if (const auto* closed = builtin_if<PortClosed>(event)) return on_port_closed(*closed);
  if (const auto* witnesses = builtin_if<Witnesses>(event)) {
    witnesses_ = witnesses->members;
    return;
  }
  // Proof of death needs no verifying.
  if (const auto* failed = builtin_if<Failed>(event);
      failed != nullptr && is_peer(failed->member)) {
    open_case(failed->member);
    cases_[failed->member].failed = true;
  }
  env().pass_up(std::move(event));
}

void VerifySuspect::on_port_closed(const PortClosed& closed) {
  if (!is_peer(closed.member)) return;
  open_case(closed.member);
  Case& verdict = cases_[closed.member];
  verdict.reason = LeaveReason::crashed;
  if (!closed.was_connected) return;
  verdict.concurred = true;
  verdict.rounds_needed = std::min(verdict.rounds_needed, verdict.rounds + closed_port_rounds);
}

void VerifySuspect::open_case(MemberId suspect) {
  if (!is_peer(suspect) || !cases_.try_emplace(suspect).second) return;
  ++suspicions_;
  env().log(LogLevel::info, fmt::format("{} is suspected", view_->find(suspect)->name));
  env().pass_up(Suspicion{suspect});
  if (!timer_.running()) timer_.start({});
}

void VerifySuspect::acquit(MemberId suspect) {
  if (cases_.erase(suspect) == 0) return;
  env().log(LogLevel::info, fmt::format("{} is no longer suspected", view_->find(suspect)->name));
  env().pass_down(builtin_signal(Alive{suspect}));
  env().pass_up(Suspicion{suspect, false});
}

std::vector<MemberId> VerifySuspect::unsuspected() const {
  std::vector<MemberId> members;
  const auto add = [&](MemberId member) {
    if (member != self_id() && !cases_.contains(member)) members.push_back(member);
  };
  if (view_->large()) {
    std::ranges::for_each(witnesses_, add);
  } else {
    std::ranges::for_each(view_->members(), add, &Member::id);
  }
  return members;
}

/// A suspect is given up on this member's suspicion alone only if there is no other member left to
/// ask. In a large view the suspicions begin at different times, so it also waits for the last of
/// them. It would otherwise make a view with members that it merely suspected later.
void VerifySuspect::convict_overdue() {
  const auto overdue = [](const auto& entry) {
    return entry.second.failed || entry.second.rounds >= entry.second.rounds_needed;
  };
  const bool alone = cases_.size() + 1 == view_->size() &&
                     (!view_->large() || std::ranges::all_of(cases_, overdue));
  for (auto& [suspect, verdict] : cases_) {
    if (verdict.failed || verdict.rounds++ < verdict.rounds_needed) continue;
    if (!verdict.concurred && !alone) continue;
    verdict.failed = true;
    env().pass_up(builtin_signal(Failed{suspect, verdict.reason}));
  }
}

void VerifySuspect::run_round() {
  convict_overdue();
  std::vector<MemberId> open;
  for (const auto& [suspect, verdict] : cases_) {
    if (!verdict.failed) open.push_back(suspect);
  }
  if (open.empty()) return;
  timer_.start(round_);
  for (const MemberId suspect : open) tell({suspect}, wire::Verification::PING, self_id());
  const std::vector<MemberId> witnesses = unsuspected();
  const std::size_t first = env().random() % UINT16_MAX;
  for (std::size_t i = 0; i < std::min(witnesses_per_round, witnesses.size()); ++i) {
    tell({witnesses[(first + i) % witnesses.size()]}, wire::Verification::ASK, self_id(), open);
  }
}

void VerifySuspect::tell(const Contact& to, Kind kind, MemberId asker,
                         const std::vector<MemberId>& suspects) {
  wire::Verification message;
  message.set_kind(kind);
  message.set_asker(on_wire(asker));
  for (const MemberId suspect : suspects) {
    if (message.suspects_size() == max_suspects_per_message) {
      send_control(to.id, message, to.endpoint);
      message.clear_suspects();
    }
    message.add_suspects(on_wire(suspect));
  }
  send_control(to.id, message, to.endpoint);
}

void VerifySuspect::handle_up(Batch&& batch) {
  const auto header = pop_header(batch);
  if (!header) return env().pass_up(std::move(batch));
  wire::Verification message;
  if (!view_ || !parse(*header, message)) return;
  if (!is_peer(batch.origin)) {
    // The asker has yet to learn that this member removed it, and may have no other member to ask.
    if (message.kind() == wire::Verification::ASK)
      act_as_witness({batch.origin, batch.endpoint}, message);
    return;
  }
  const MemberId asker{message.asker()};
  switch (message.kind()) {
    case wire::Verification::PING:
      return tell({batch.origin}, wire::Verification::PONG, asker);
    case wire::Verification::PONG:
      if (is_peer(asker)) tell({asker}, wire::Verification::VOUCH, asker, {batch.origin});
      searches_.erase(batch.origin);
      return acquit(batch.origin);
    case wire::Verification::ASK:
      return act_as_witness({batch.origin}, message);
    case wire::Verification::VOUCH:
      for (const auto suspect : message.suspects()) acquit(MemberId{suspect});
      return;
    case wire::Verification::CONCUR:
      for (const auto suspect : message.suspects()) {
        const auto found = cases_.find(MemberId{suspect});
        if (found != cases_.end()) found->second.concurred = true;
      }
      return;
    default:
      return count_malformed();
  }
}

/// Counts one more ping, and says whether enough earlier ones have gone unanswered.
bool VerifySuspect::searched_in_vain(MemberId suspect) {
  const TimePoint now = env().now();
  Search& search = searches_[suspect];
  if (search.pings == 0 || now - search.last > verification_rounds * round_) search = {now};
  const bool in_vain =
      search.pings >= pings_to_concur && search.last - search.first >= pings_to_concur * round_;
  search.last = now;
  ++search.pings;
  return in_vain;
}

void VerifySuspect::act_as_witness(const Contact& asker, const wire::Verification& request) {
  std::vector<MemberId> shared;
  for (const auto id : request.suspects()) {
    const MemberId suspect{id};
    if (suspect == self_id()) continue;
    // This member cannot vouch for a suspect that is no longer in its view.
    if (cases_.contains(suspect) || !is_peer(suspect)) {
      shared.push_back(suspect);
    } else {
      tell({suspect}, wire::Verification::PING, asker.id);
      if (view_->large() && searched_in_vain(suspect)) shared.push_back(suspect);
    }
  }
  if (!shared.empty()) tell(asker, wire::Verification::CONCUR, asker.id, shared);
}

}  // namespace

LayerType verify_suspect_layer() {
  return {.name = "VERIFY_SUSPECT",
          .summary = "Asks other members before a suspect is given up",
          .rank = Rank::verify_suspect,
          .attributes = {{.name = "timeout",
                          .type = AttributeType::duration,
                          .default_value = "1s",
                          .help = "How long a suspect is sought; proof of death cuts it short",
                          .min = 10}},
          .create = create_layer<VerifySuspect>};
}

}  // namespace covey
