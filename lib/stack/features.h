#pragma once

#include <algorithm>
#include <charconv>

#include "covey/view.h"

// The wire format changes only by added fields and messages. Each member advertises its feature
// level, and no member relies on an addition when it deals with a member of a lower level.
namespace covey {

/// The level of this build. Release 0.1 advertises none, and counts as 1.
inline constexpr int feature_level = 3;
inline constexpr const char* feature_level_key = "level";

/// The value of each feature is the level that introduced it.
enum class Feature {
  votes = 2,
  socket_claims = 2,
  runs = 3,          ///< Frames that span several datagrams.
  large_groups = 3,  ///< Heartbeats on rings, relays, view differences, and over 1,024 members.
  roles = 3,         ///< Observers, a candidate other than the coordinator, and changes of profile.
  site_switches = 3,  ///< Taking a site offline.
  state_push = 3,  ///< Pushing a state to another site, and stream positions in a joiner's state.
};

/// The number that a member advertises under this key, or `otherwise`.
inline std::size_t advertised_number(const Member& member, const char* key, std::size_t otherwise) {
  if (const auto entry = member.advertised.find(key); entry != member.advertised.end()) {
    std::from_chars(entry->second.data(), entry->second.data() + entry->second.size(), otherwise);
  }
  return otherwise;
}

inline std::size_t level_of(const Member& member) {
  return advertised_number(member, feature_level_key, 1);
}

inline bool has_feature(const Member& member, Feature feature) {
  return level_of(member) >= static_cast<std::size_t>(feature);
}

/// The first member whose release is too early for the feature, or null.
inline const Member* member_lacking(const View& view, Feature feature) {
  const auto found = std::ranges::find_if_not(
      view.members, [&](const Member& member) { return has_feature(member, feature); });
  return found != view.members.end() ? &*found : nullptr;
}

inline bool has_feature(const View& view, Feature feature) {
  return member_lacking(view, feature) == nullptr;
}

}  // namespace covey
