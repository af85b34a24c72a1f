#pragma once

#include <cstdint>
#include <string>

#include "base/roles.h"
#include "stack/features.h"
#include "stack/signals/application.h"

// How a member's `Profile` appears in views.
namespace covey {

inline constexpr const char* revision_key = "revision";
inline constexpr const char* resignations_key = "resignations";

/// How often the member has changed its profile. Of two records of a member, the higher one counts.
inline std::uint64_t revision_of(const Member& member) {
  return advertised_number(member, revision_key, 0);
}

inline std::uint64_t resignations_of(const Member& member) {
  return advertised_number(member, resignations_key, 0);
}

/// What `limits::metadata_bytes` applies to.
inline std::size_t bytes_of(const Metadata& metadata) {
  std::size_t bytes = 0;
  for (const auto& [key, value] : metadata) bytes += key.size() + value.size();
  return bytes;
}

/// `member` must be as its stack describes it, without an earlier profile.
inline Member with_profile(Member member, const Profile& profile, std::uint64_t revision) {
  member.metadata = profile.metadata;
  if (!profile.eligible) member.advertised[role_key] = ineligible_role;
  if (profile.observer) member.advertised[role_key] = observer_role;
  if (revision != 0) member.advertised[revision_key] = std::to_string(revision);
  if (profile.resignations != 0) {
    member.advertised[resignations_key] = std::to_string(profile.resignations);
  }
  return member;
}

}  // namespace covey
