#include <fmt/core.h>

#include <algorithm>

#include "base/limits.h"
#include "channel/engine.h"
#include "config/text.h"
#include "stack/profile.h"

namespace covey {

Status Engine::set_metadata(Metadata metadata) {
  if (bytes_of(metadata) > limits::metadata_bytes) return Status::too_large;
  const std::lock_guard lock(mutex_);
  if (closing_) return Status::closed;
  if (const Member* earlier = member_lacking(*view_, Feature::roles)) {
    throw Error(
        fmt::format("metadata cannot change while {}, of an earlier release, is in the view",
                    config::excerpt(earlier->name)));
  }
  profile_.metadata = std::move(metadata);
  post_profile();
  return Status::ok;
}

Status Engine::set_eligible(bool eligible) {
  if (eligible && options_.observer) throw ConfigError("an observer cannot be eligible to lead");
  const std::lock_guard lock(mutex_);
  if (closing_) return Status::closed;
  profile_.eligible = eligible;
  post_profile();
  return Status::ok;
}

Status Engine::resign() {
  const std::lock_guard lock(mutex_);
  if (closing_) return Status::closed;
  if (!leads_now()) return Status::ok;
  const auto may_follow = [&](const Member& one) { return one.id != self_.id && one.eligible(); };
  if (!has_feature(*view_, Feature::roles) || std::ranges::none_of(view_->members, may_follow)) {
    return Status::not_member;
  }
  resigned_term_ = leader_status_.term;
  ++profile_.resignations;
  post_profile();
  return Status::ok;
}

/// The loop may not have run since the process was frozen, or since the application gave up the
/// lead, so the caller decides.
bool Engine::leads_now() const {
  return leader_status_.term != 0 && leader_status_.term != resigned_term_ && profile_.eligible &&
         Clock::now() < leader_status_.until;
}

/// However many changes come before the loop's turn, it gets only the last.
void Engine::post_profile() {
  if (std::exchange(profile_posted_, true)) return;
  loop_.post([this] {
    std::unique_lock lock(mutex_);
    profile_posted_ = false;
    Profile profile = profile_;
    const std::uint64_t term = leader_status_.term;
    lock.unlock();
    stack_->send(builtin_signal(std::move(profile)));
    // A leader that was ineligible only between two turns has been deposed, and leads again.
    if (term != 0 && !lead_offer_queued_.exchange(true)) {
      enqueue([this] {
        lead_offer_queued_ = false;
        callbacks_.offer_lead(leadership().term);
      });
    }
  });
}

}  // namespace covey
