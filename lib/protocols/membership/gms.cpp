#include "protocols/membership/gms.h"

#include <algorithm>
#include <map>

#include "base/limits.h"
#include "group/membership.pb.h"
#include "protocols/codec.h"
#include "protocols/failure/fd_all.h"
#include "protocols/membership/gms_protocol.h"
#include "protocols/membership/view_report.h"
#include "stack/registry.h"
#include "stack/signals.h"

namespace covey {
namespace {

using namespace std::chrono_literals;

constexpr Duration first_repeat_pause = 40ms;
constexpr Duration longest_repeat_pause = 200ms;

}  // namespace

Gms::Gms(Environment& environment, const Attributes& attributes)
    : ControlProtocol(environment),
      attributes_(attributes),
      bundling_time_(attributes.boolean("view_bundling") ? attributes.duration("max_bundling_time")
                                                         : Duration{}),
      joiner_(stack(), attributes,
              {[this](const Contact& member) { ask_to_join(member); },
               [this] { install({{1, self_id()}, {env().self()}}, 0); },
               [this](const std::string& cause) { give_up({cause, Fatal::Kind::misconfigured}); }}),
      // With this lease, a silent leader's votes expire before the others would remove it from the
      // view.
      elector_(environment, silence_limit(stack().resolved().find(Rank::fd_all)->attributes),
               [this](MemberId to, const wire::Membership& message) { send({to}, cut(message)); }) {
}

void Gms::notify_down(Event&& event) {
  if (const auto* leave = std::get_if<Leave>(&event)) return begin_leave(*leave);
  if (const auto* request = std::get_if<Connect>(&event)) return connect(*request);
  if (const auto* state = builtin_if<StateCurrent>(event)) {
    return elector_.set_lacks_state(!state->current);
  }
  if (builtin_if<DeclareMissingDead>(event) != nullptr) return elector_.declare_missing_dead();
  env().pass_down(std::move(event));
}

void Gms::connect(const Connect& request) {
  if (phase_ != Phase::idle) return;
  phase_ = Phase::joining;
  env().pass_down(request);
  elector_.set_quorum(request.quorum);
  joiner_.start(request.join_only);
}

void Gms::notify_up(Event&& event) {
  if (phase_ == Phase::left) return;
  if (const auto* found = builtin_if<Found>(event)) return on_found(*found);
  if (const auto* merge = builtin_if<MergeInto>(event)) return ask_to_merge(merge->group);
  if (const auto* other = builtin_if<OtherView>(event)) return on_other_view(*other);
  if (const auto* failed = builtin_if<Failed>(event))
    return mark_gone(failed->member, failed->reason);
  if (builtin_if<Drained>(event) != nullptr) {
    if (phase_ == Phase::draining) end_drain();
    return;
  }
  if (builtin_if<Searching>(event) != nullptr) return joiner_.on_searching();
  if (const auto* mismatch = builtin_if<Mismatch>(event)) return on_mismatch(*mismatch);
  if (const auto* blocking = builtin_if<Blocking>(event)) return on_blocking(*blocking);
  if (const auto* suspicion = std::get_if<Suspicion>(&event)) {
    if (!suspicion->suspected) pending_.mark_heard(suspicion->member);
  }
  env().pass_up(std::move(event));
}

void Gms::begin_leave(const Leave& request) {
  if (phase_ < Phase::member) return finish_leave();
  if (phase_ != Phase::member) return;
  phase_ = Phase::draining;
  leave_timer_.start(time_to_drain(request, attributes_, env().now()));
  env().pass_down(builtin_signal(Drain{}));
}

void Gms::on_leave_timeout() {
  if (phase_ == Phase::leaving) return finish_leave();
  env().pass_down(builtin_signal(DrainExpired{}));
  end_drain();
}

void Gms::end_drain() {
  phase_ = Phase::leaving;
  // This member stops leading and voting first. Once the others hear that it leaves, they neither
  // count its vote nor wait for its lead to end.
  elector_.stop();
  leave_timer_.start(attributes_.duration("leave_timeout"));
  announce_leave();
  mark_gone(self_id(), LeaveReason::left);
}

void Gms::announce_leave() {
  wire::Membership message;
  encode(view_->id, *message.mutable_leave());
  const std::vector<Piece> pieces = cut(message);
  send({}, pieces);
  // A repeat also goes to the coordinator by unicast, since multicast may have stopped working.
  // From the first repeat on this member counts itself as gone, so that coordinator is never
  // itself.
  const bool repeat = pending_.reason_for(self_id(), LeaveReason::separated) == LeaveReason::left;
  const Member* coordinator = pending_.acting_coordinator(*view_);
  if (repeat && coordinator != nullptr && stack().wire().multicast) send({coordinator->id}, pieces);
  announce_timer_.start(first_repeat_pause);
}

void Gms::finish_leave() {
  phase_ = Phase::left;
  joiner_.stop();
  for (Timer* timer : {&change_timer_, &spread_timer_, &announce_timer_, &leave_timer_})
    timer->stop();
  env().pass_down(Left{});
  env().pass_up(Left{});
}

bool Gms::acting() const {
  const Member* coordinator = view_ ? pending_.acting_coordinator(*view_) : nullptr;
  return coordinator != nullptr && coordinator->id == self_id();
}

void Gms::mark_gone(MemberId member, LeaveReason reason) {
  if (!view_ || !view_->contains(member)) return;
  pending_.mark_gone(member, reason);
  schedule_change();
}

void Gms::schedule_change() {
  // Nobody is left to confirm our leaving.
  if (pending_.acting_coordinator(*view_) == nullptr) return finish_leave();
  const bool due = !pending_.empty() || outnumber_rival_;
  if (due && acting() && !change_timer_.running()) change_timer_.start(bundling_time_);
}

void Gms::make_view() {
  if (!acting() || (pending_.empty() && !outnumber_rival_)) return;
  View next = pending_.next_view(*view_, highest_number_);
  const std::uint64_t last_merge = next.subgroups.empty() ? last_merge_ : next.id.number;
  install(std::move(next), last_merge);

  for (const Member& member : view_->members) {
    if (member.id != self_id()) uninformed_.insert(member.id);
  }
  if (!uninformed_.empty()) send({}, view_pieces());
  for (const auto& [member, reason] : view_->departed) {
    if (reason == LeaveReason::left) send({member.id, member.endpoint}, view_pieces());
  }
  spread_pause_ = first_repeat_pause;
  spread_timer_.start(spread_pause_);
}

void Gms::spread_view() {
  if (uninformed_.empty()) return;
  for (const MemberId member : uninformed_) send({member}, view_pieces());
  spread_pause_ = std::min(2 * spread_pause_, longest_repeat_pause);
  spread_timer_.start(spread_pause_);
}

void Gms::install(View view, std::uint64_t last_merge, const wire::Membership* message) {
  describe_changes(view);
  const bool merged = view_ && last_merge > view_->id.number;
  if (!view_) member_since_ = env().now();
  view_ = std::make_shared<const View>(std::move(view));
  view_pieces_.clear();
  last_merge_ = last_merge;
  phase_ = std::max(phase_, Phase::member);
  joiner_.stop();
  change_timer_.stop();
  outnumber_rival_ = false;
  merging_until_ = {};
  uninformed_.clear();
  unrelated_views_.clear();
  view_mismatches_.clear();
  pending_.settle(*view_);
  history_.record(*view_, env().now());

  ++views_;
  merges_ += view_->subgroups.empty() ? 0 : 1;
  env().log(LogLevel::info, describe_view(*view_));
  check_own_layers();
  // The layers below get the view first, so that they can carry what the layers above send in
  // response to it.
  const ViewChange change{view_, merged};
  env().pass_down(change);
  if (phase_ < Phase::leaving) elector_.install(change, message);
  env().pass_up(change);
  schedule_change();
}

/// A view lists who joined and departed as its creator saw it. This works out the same lists from
/// this member's previous view.
void Gms::describe_changes(View& view) const {
  std::map<MemberId, LeaveReason> reasons;
  for (const auto& [member, reason] : std::exchange(view.departed, {})) reasons[member.id] = reason;
  std::map<MemberId, const Member*> previous;
  if (view_) {
    for (const Member& member : view_->members) previous[member.id] = &member;
  }
  for (const Member& member : view.members) {
    if (previous.erase(member.id) == 0) view.joined.push_back(member.id);
  }
  for (const auto& [id, member] : previous) {
    const auto given = reasons.find(id);
    const LeaveReason own = pending_.reason_for(id, LeaveReason::separated);
    view.departed.push_back({*member, given != reasons.end() ? given->second : own});
  }
}

LayerType gms_layer() {
  return {.name = "GMS",
          .summary = "Joins, leaves and merges, and the views that follow from them",
          .rank = Rank::gms,
          .attributes = {{"join_timeout", AttributeType::duration, "500ms",
                          "How long to look for a group before founding one", 5},
                         {"leave_timeout", AttributeType::duration, "2s",
                          "How long a leaver waits for the view without it. If written, also the "
                          "least that it waits for its messages to arrive"},
                         {"max_members", AttributeType::integer, "1024",
                          "A joiner or subgroup that would make the view larger is refused", 1,
                          limits::members},
                         {"slow_member_timeout", AttributeType::duration, "0",
                          "A member whose application keeps this one's sends waiting for so long "
                          "is removed, and its channel fails; 0 for never"},
                         {"max_join_attempts", AttributeType::integer, "10",
                          "How many join timeouts to spend on a group that answers but does not "
                          "admit; 0 for no limit"},
                         {"view_bundling", AttributeType::boolean, "true",
                          "Make one view of changes that arrive together"},
                         {"max_bundling_time", AttributeType::duration, "20ms",
                          "How long to wait for such changes"}},
          .create = create_layer<Gms>};
}

}  // namespace covey
