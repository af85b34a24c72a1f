#include <fmt/core.h>

#include <algorithm>

#include "protocols/codec.h"
#include "protocols/flush/flush_protocol.h"
#include "protocols/flush/plan.h"
#include "stack/profile.h"
#include "stack/signals.h"

namespace covey {
namespace {

constexpr std::size_t max_prepared_views = 256;

Batch carrying(const google::protobuf::MessageLite& message) {
  return {.body = Bytes(message.SerializeAsString())};
}

}  // namespace

// Every member's part.

void Flush::begin_round(std::shared_ptr<const IndexedView> view) {
  ++(round_ ? restarts_ : flushes_);
  for (const auto& [member, reason] : view->view().departed) reasons_[member.id] = reason;
  round_ = Round{view};
  wire::FlushReport report;
  for (const auto& [id, transition] : prepared_) encode(id, *report.add_prepared());
  if (view_) {
    encode(view_->id(), *report.mutable_installed());
    for (const auto& [sender, stream] : logs_.at(view_->id()).streams()) {
      if (stream.kept.empty()) continue;
      wire::FlushReport::Stream& told = *report.add_streams();
      told.set_sender(on_wire(sender));
      told.set_end(stream.received);
    }
  }
  const MemberId coordinator = view->coordinator().id;
  if (coordinator == self_id()) return take_report(self_id(), std::move(report));
  send(coordinator, header_of(Header::REPORT, view->id()), carrying(report));
}

void Flush::take_round_message(const Header& header, const Batch& batch) {
  if (!round_) return;
  const MemberId coordinator = round_->view->coordinator().id;
  const bool for_coordinator = header.kind() == Header::REPORT || header.kind() == Header::READY;
  const bool fits = for_coordinator ? coordinator == self_id() : coordinator == batch.origin;
  if (!fits || batch.origin == self_id() || !round_->view->contains(batch.origin)) {
    return count_malformed();
  }
  if (header.kind() == Header::READY) return take_ready(batch.origin);
  if (header.kind() == Header::COMMIT) return commit(round_->view->id());
  if (header.kind() == Header::PLAN) {
    if (wire::FlushPlan plan; parse(batch.body.view(), plan)) take_plan(plan);
  } else if (wire::FlushReport report; parse(batch.body.view(), report)) {
    take_report(batch.origin, std::move(report));
  }
}

void Flush::take_plan(const wire::FlushPlan& plan) {
  if (!round_ || std::exchange(round_->plan_seen, true)) return;
  Transition transition{.to = round_->view, .all_joiners = plan.subgroups().empty()};
  for (const wire::FlushPlan::Subgroup& subgroup : plan.subgroups()) {
    if (!follow_subgroup(subgroup, transition)) return count_malformed();
  }
  if (view_ && !transition.from) return count_malformed();
  round_->planned = std::move(transition);
  prepare_if_complete();
}

/// False if the subgroup is invalid.
bool Flush::follow_subgroup(const wire::FlushPlan::Subgroup& subgroup, Transition& transition) {
  const auto view = decode(subgroup.view());
  if (!view) return false;
  Subgroup& added = transition.subgroups.emplace_back(Subgroup{*view});
  for (const std::uint64_t member : subgroup.members()) added.members.push_back(MemberId{member});
  if (std::ranges::count(added.members, self_id()) == 0) return true;
  if (transition.from || !logs_.contains(*view)) return false;
  transition.from = view;
  for (const wire::FlushPlan::Stream& stream : subgroup.streams()) {
    transition.ends[MemberId{stream.sender()}] = stream.end();
    if (stream.holder() == on_wire(self_id()) && added.members.size() > 1)
      send_again(*view, stream);
  }
  return true;
}

void Flush::send_again(const ViewId& view, const wire::FlushPlan::Stream& stream) {
  const ViewLog::Stream* held = logs_.at(view).find(MemberId{stream.sender()});
  if (held == nullptr) return;
  Header header = header_of(Header::RECOVERED, view);
  header.set_origin(stream.sender());
  for (const StreamEntry& entry : held->kept) {
    if (entry.start < stream.from() || entry.start >= stream.end()) continue;
    ++recovered_;
    header.set_position(entry.start);
    send(everyone, header, entry.batch);
  }
}

void Flush::prepare_if_complete() {
  if (!round_ || !round_->planned) return;
  if (const auto from = round_->planned->from) {
    const ViewLog& log = logs_.at(*from);
    for (const auto& [sender, end] : round_->planned->ends) {
      const ViewLog::Stream* stream = log.find(sender);
      if ((stream != nullptr ? stream->received : 0) < end) return;
    }
  }
  Transition transition = std::move(*round_->planned);
  round_->planned.reset();
  if (prepared_.size() == max_prepared_views) {
    return env().pass_up(builtin_signal(Fatal{fmt::format(
        "{} views in a row were replaced before their flush had ended", max_prepared_views)}));
  }
  const ViewId id = round_->view->id();
  prepared_.emplace(id, std::move(transition));
  logs_.try_emplace(id);
  if (id.creator == self_id()) return take_ready(self_id());
  send(id.creator, header_of(Header::READY, id));
}

/// Only the view of the present round is installed. This member has told the coordinator of that
/// view where it comes from, and so may not move on to another view meanwhile.
void Flush::commit(ViewId view) {
  if (!round_ || round_->view->id() != view || !prepared_.contains(view)) return;
  std::vector<const Transition*> path{&prepared_.at(view)};
  while (path.back()->from && !is_installed(*path.back()->from)) {
    path.push_back(&prepared_.at(*path.back()->from));
  }
  if (join_only_ && !view_ && path.back()->all_joiners) {
    return env().pass_up(builtin_signal(Fatal{
        "every member of the group went while this one was joining", Fatal::Kind::state_lost}));
  }
  late_views_ += path.size() - 1;
  std::for_each(path.rbegin(), path.rend(), [&](const Transition* step) { install(*step); });
  round_.reset();
  prepared_.clear();
  reasons_.clear();
  std::erase_if(logs_, [&](const auto& entry) { return entry.first != view; });
  kept_bytes_ = 0;
  check_unicasts();
  send_multicasts();
  leave_if_confirmed();
}

void Flush::install(const Transition& transition) {
  for (const auto& [sender, end] : transition.ends) deliver_multicasts(sender, end);
  report_undelivered([&](MemberId member) {
    return !transition.to->contains(member) && reason_for(member) != LeaveReason::left;
  });
  const bool merged = view_ && transition.subgroups.size() > 1;
  view_ = std::make_shared<const IndexedView>(describe(transition));
  const View& view = view_->view();
  env().pass_up(ViewChange{{view_, &view}, merged, view_});

  for (const auto& [member, reason] : view.departed) {
    multicasts_.remove_receiver(member.id);
    close_unicasts(member.id);
  }
  multicasts_.settle_all();
  view_start_ = multicasts_.end();
  told_stable_ = 0;
  for (const MemberId member : view.joined) {
    if (member != self_id()) multicasts_.add_receiver(member);
  }
  inbound_.trim(view);
}

LeaveReason Flush::reason_for(MemberId member) const {
  const auto found = reasons_.find(member);
  return found != reasons_.end() ? found->second : LeaveReason::separated;
}

/// The view of GMS, with its changes counted from the view that the layers above hold.
View Flush::describe(const Transition& transition) const {
  View view = transition.to->view();
  view.joined.clear();
  view.changed.clear();
  view.departed.clear();
  for (const Member& member : view.members) {
    const Member* before = view_ ? view_->find(member.id) : nullptr;
    if (before == nullptr) view.joined.push_back(member.id);
    if (before != nullptr && revision_of(*before) != revision_of(member))
      view.changed.push_back(member.id);
  }
  if (view_) {
    for (const Member& member : view_->members()) {
      if (!transition.to->contains(member.id))
        view.departed.push_back({member, reason_for(member.id)});
    }
  }
  view.subgroups = transition.subgroups;
  for (const Subgroup& subgroup : view.subgroups) {
    if (subgroup.id == transition.from) view.transitional = subgroup.members;
  }
  if (view.subgroups.size() == 1) view.subgroups.clear();
  return view;
}

// The coordinator's part.

void Flush::take_report(MemberId from, wire::FlushReport report) {
  if (!round_ || round_->plan_seen) return;
  round_->reports.emplace(from, std::move(report));
  if (round_->reports.size() < round_->view->size()) return;
  const wire::FlushPlan plan = make_flush_plan(*round_->view, std::exchange(round_->reports, {}));
  send(everyone, header_of(Header::PLAN, round_->view->id()), carrying(plan));
  take_plan(plan);
}

void Flush::take_ready(MemberId from) {
  if (!round_) return;
  round_->ready.insert(from);
  if (round_->ready.size() < round_->view->size()) return;
  const ViewId view = round_->view->id();
  send(everyone, header_of(Header::COMMIT, view));
  commit(view);
}

}  // namespace covey
