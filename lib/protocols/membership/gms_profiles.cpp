#include <fmt/core.h>

#include <algorithm>

#include "config/text.h"
#include "group/membership.pb.h"
#include "protocols/codec.h"
#include "protocols/membership/gms_protocol.h"
#include "stack/profile.h"

// A member alone knows its profile for sure. Whenever its view shows an older revision, it sends
// its record to the coordinator, again and again. So a change needs no acknowledgement, and
// outlasts lost messages, a coordinator's death and merges.
namespace covey {
namespace {

/// Views for new metadata follow each other ever more slowly, up to the longest spacing. State
/// transfers and merges start again with each view, and so need the time in between.
constexpr Duration shortest_profile_spacing = std::chrono::milliseconds(50);
constexpr Duration longest_profile_spacing = std::chrono::seconds(1);

}  // namespace

Member Gms::own_record() const {
  return profile_ ? with_profile(env().self(), *profile_, revision_) : env().self();
}

void Gms::set_profile(const Profile& profile) {
  if (profile_ == profile || phase_ > Phase::member) return;
  profile_ = profile;
  if (phase_ != Phase::idle) ++revision_;
  elector_.set_profile(profile);
  // Changes that come while one is on its way wait, and only the last of them is sent.
  if (view_ && !resend_profile_timer_.running()) resend_profile_timer_.start({});
}

bool Gms::profile_is_shown() const {
  return revision_of(*view_->find(self_id())) >= revision_;
}

void Gms::send_profile() {
  if (phase_ != Phase::member || profile_is_shown()) return;
  resend_profile_timer_.start(longest_repeat_pause);
  const Member* coordinator = pending_.acting_coordinator(view_->view());
  if (acting()) return on_profile(own_record());
  if (coordinator == nullptr || !has_feature(*coordinator, Feature::roles)) return;
  wire::Membership message;
  encode(own_record(), *message.mutable_profile());
  send({coordinator->id}, cut(message), true);
}

void Gms::on_profile(Member member) {
  const Member* shown = view_->find(member.id);
  if (shown == nullptr || !acting() || revision_of(member) <= revision_of(*shown)) return;
  if (member.observer() != shown->observer()) return count_malformed();
  // The group may have no leader until a change of role is in the view.
  const bool urgent =
      member.eligible() != shown->eligible() || resignations_of(member) != resignations_of(*shown);
  const TimePoint now = env().now();
  if (!urgent && now < no_metadata_until_) return;
  pending_.add_profile(std::move(member));
  if (now - installed_at_ > 2 * longest_profile_spacing) profile_spacing_ = {};
  const TimePoint due = installed_at_ + (urgent ? shortest_profile_spacing : profile_spacing_);
  profiles_timer_.start_within(std::max(due - now, Duration{}));
}

/// With FLUSH a view can start a transfer of the state again, so a long one would never end while
/// members keep changing their metadata.
void Gms::announce_missing_state() {
  awaits_state_timer_.start(longest_profile_spacing / 5);
  if (phase_ != Phase::member) return;
  if (acting()) return put_off_metadata();
  wire::Membership message;
  message.set_awaits_state(true);
  send({view_->id().creator}, cut(message), true);
}

void Gms::put_off_metadata() {
  no_metadata_until_ = env().now() + longest_profile_spacing;
}

void Gms::make_view_for_profiles() {
  // A view now could take the number of the merged one. The members will send their records again.
  if (env().now() < merging_until_ || !pending_.has_profiles()) return;
  profiles_due_ = true;
  schedule_change();
}

/// Runs for each view, before the layers above get it.
void Gms::settle_profiles() {
  profiles_timer_.stop();
  if (awaits_state_timer_.running()) awaits_state_timer_.start({});
  if (std::exchange(profiles_due_, false)) {
    profile_spacing_ =
        std::clamp(2 * profile_spacing_, shortest_profile_spacing, longest_profile_spacing);
  }
  profile_is_shown() ? resend_profile_timer_.stop() : resend_profile_timer_.start({});
  if (view_->has(Feature::roles) || !profile_ || !profile_->observer) return;
  // The observer is the one to go, whoever came first, because the group can do without it.
  const Member* earlier = member_lacking(view_->view(), Feature::roles);
  give_up({fmt::format("{} is an observer, but {} is of an earlier release, which would count it",
                       config::excerpt(env().self().name), config::excerpt(earlier->name)),
           Fatal::Kind::no_observers});
}

/// In a large view a vote confirms the view, so the coordinator must hear of those that go to
/// another candidate.
void Gms::send_for_elector(MemberId to, const wire::Membership& message) {
  send({to}, cut(message), true);
  const MemberId creator = view_->id().creator;
  if (!view_->large() || !message.has_vote() || to == creator || creator == self_id()) return;
  wire::Membership confirmation;
  encode(view_->id(), *confirmation.mutable_installed());
  send({creator}, cut(confirmation), true);
}

}  // namespace covey
