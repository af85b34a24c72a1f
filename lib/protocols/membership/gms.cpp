#include "protocols/membership/gms.h"

#include <algorithm>

#include "base/limits.h"
#include "group/membership.pb.h"
#include "protocols/codec.h"
#include "protocols/failure/fd_all.h"
#include "protocols/membership/gms_protocol.h"
#include "protocols/membership/view_forms.h"
#include "protocols/membership/view_report.h"
#include "stack/registry.h"
#include "stack/signals.h"
#include "stack/wire_layers.h"

namespace covey {
namespace {

/// Every member pays for a view in proportion to its size, so large views follow each other no
/// sooner than this for each member.
constexpr Duration view_spacing = std::chrono::microseconds(250);
constexpr Duration least_merge_patience = std::chrono::milliseconds(400);
/// In a large view, one in so many repeats of a leaver's notice is a multicast.
constexpr int repeats_per_leave_multicast = 4;

}  // namespace

Gms::Gms(Environment& environment, const Attributes& attributes)
    : ControlProtocol(environment),
      attributes_(attributes),
      bundling_time_(attributes.boolean("view_bundling") ? attributes.duration("max_bundling_time")
                                                         : Duration{}),
      silence_limit_(silence_limit(stack().resolved().find(Rank::fd_all)->attributes)),
      joiner_(stack(), attributes,
              {[this](const Contact& member) { ask_to_join(member); },
               [this] { install(complete({{1, self_id()}, {own_record()}}), 0); },
               [this](const std::string& cause) { give_up({cause, Fatal::Kind::misconfigured}); }}),
      // With this lease, a silent leader's votes expire before the others would remove it from the
      // view.
      elector_(environment, silence_limit_, std::bind_front(&Gms::send_for_elector, this)) {}

void Gms::notify_down(Event&& event) {
  if (const auto* leave = std::get_if<Leave>(&event)) return begin_leave(*leave);
  if (const auto* request = std::get_if<Connect>(&event)) return connect(*request);
  if (const auto* state = builtin_if<StateCurrent>(event)) {
    const bool flushed = has_flush(stack().resolved());
    flushed && !state->current ? awaits_state_timer_.start({}) : awaits_state_timer_.stop();
    return elector_.set_state(*state);
  }
  if (const auto* profile = builtin_if<Profile>(event)) return set_profile(*profile);
  if (builtin_if<DeclareMissingDead>(event) != nullptr) return elector_.declare_missing_dead();
  env().pass_down(std::move(event));
}

void Gms::connect(const Connect& request) {
  if (phase_ != Phase::idle) return;
  phase_ = Phase::joining;
  env().pass_down(request);
  elector_.set_quorum(request.quorum);
  join_only_ = request.join_only;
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
  if (const auto* search = builtin_if<Searching>(event)) {
    joiner_.on_searching(*search);
    if (!search->obstacle) return;
  }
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
  encode(view_->id(), *message.mutable_leave());
  const std::vector<Piece> pieces = cut(message);
  const bool to_all = !view_->large() || leave_repeats_++ % repeats_per_leave_multicast == 0;
  if (to_all) send({}, pieces);
  // A repeat also goes to the coordinator by unicast, since multicast may have stopped working.
  // From the first repeat on this member counts itself as gone, so that coordinator is never
  // itself.
  const bool repeat = pending_.reason_for(self_id(), LeaveReason::separated) == LeaveReason::left;
  const Member* coordinator = pending_.acting_coordinator(view_->view());
  if (repeat && coordinator != nullptr && (stack().wire().multicast || view_->large())) {
    send({coordinator->id}, pieces);
  }
  announce_timer_.start(view_->large() ? longest_repeat_pause : first_repeat_pause);
}

void Gms::finish_leave() {
  phase_ = Phase::left;
  joiner_.stop();
  for (Timer* timer : {&change_timer_, &spread_timer_, &announce_timer_, &leave_timer_,
                       &resend_profile_timer_, &profiles_timer_, &awaits_state_timer_})
    timer->stop();
  env().pass_down(Left{});
  env().pass_up(Left{});
}

bool Gms::acting() const {
  const Member* coordinator = view_ ? pending_.acting_coordinator(view_->view()) : nullptr;
  return coordinator != nullptr && coordinator->id == self_id();
}

void Gms::mark_gone(MemberId member, LeaveReason reason) {
  if (!view_ || !view_->contains(member)) return;
  pending_.mark_gone(member, reason);
  schedule_change();
}

void Gms::schedule_change() {
  // Nobody is left to confirm our leaving.
  if (pending_.acting_coordinator(view_->view()) == nullptr) return finish_leave();
  const bool due = !pending_.empty() || outnumber_rival_ || profiles_due_;
  if (due && acting() && !change_timer_.running()) change_timer_.start(bundling_delay());
}

Duration Gms::bundling_delay() const {
  if (!view_->large() || !attributes_.boolean("view_bundling")) return bundling_time_;
  // The watchers of members that fell silent together do not all notice that at the same tick.
  const Duration for_verdicts = pending_.has_unreachable() ? silence_limit_ / 4 : Duration{};
  const Duration spacing = view_spacing * view_->size();
  return std::max({bundling_time_, for_verdicts, installed_at_ + spacing - env().now()});
}

Duration Gms::merge_patience(std::size_t size) const {
  if (size <= default_full_mesh) return least_merge_patience;
  const auto members = static_cast<Duration::rep>(std::min(size, limits::members));
  return least_merge_patience + std::max<Duration>(silence_limit_ / 4, view_spacing * members);
}

void Gms::make_view() {
  if (!acting() || (pending_.empty() && !outnumber_rival_ && !profiles_due_)) return;
  View next = pending_.next_view(view_->view(), highest_number_,
                                 capacity(pending_.expected_members(view_->view())));
  const std::uint64_t last_merge = next.subgroups.empty() ? last_merge_ : next.id.number;
  const auto previous = view_;
  install(complete(std::move(next)), last_merge);
  spread_own_view(*previous);
}

std::shared_ptr<const IndexedView> Gms::complete(View view) const {
  describe_changes(view, view_.get(), pending_);
  return std::make_shared<const IndexedView>(std::move(view));
}

void Gms::install(std::shared_ptr<const IndexedView> view, std::uint64_t last_merge,
                  const wire::Membership* message) {
  const bool merged = view_ && last_merge > view_->id().number;
  installed_at_ = env().now();
  if (!view_) member_since_ = installed_at_;
  view_ = std::move(view);
  difference_pieces_.clear();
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
  history_.record(view_->view(), env().now());

  ++views_;
  merges_ += view_->view().subgroups.empty() ? 0 : 1;
  env().log(LogLevel::info, describe_view(view_->view()));
  check_own_layers();
  settle_profiles();
  // The layers below get the view first, so that they can carry what the layers above send in
  // response to it.
  const ViewChange change{{view_, &view_->view()}, merged, view_};
  env().pass_down(change);
  if (phase_ < Phase::leaving) elector_.install(change, message);
  env().pass_up(change);
  schedule_change();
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
                         {"max_members", AttributeType::integer, std::to_string(limits::members),
                          "A joiner or subgroup that would make the view larger is refused", 1,
                          limits::members},
                         {"slow_member_timeout", AttributeType::duration, "0",
                          "A member whose application keeps this one's sends waiting for so long "
                          "is removed, and its channel fails; 0 for never"},
                         {"slow_observer_timeout", AttributeType::duration, "10s",
                          "The same for an observer, in place of slow_member_timeout"},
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
