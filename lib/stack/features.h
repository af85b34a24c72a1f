#pragma once

#include <algorithm>
#include <charconv>

#include "covey/view.h"

// The wire format changes only by added fields and messages. Each member advertises its feature
// level, and no member relies on an addition when it deals with a member of a lower level.
namespace covey {

/// The level of this build. Release 0.1 advertises none, and counts as 1.
inline constexpr int feature_level = 2;
inline constexpr const char* feature_level_key = "level";

/// The value of each feature is the level that introduced it.
enum class Feature {
  votes = 2,
  socket_claims = 2,
};

inline bool has_feature(const Member& member, Feature feature) {
  int level = 1;
  if (const auto entry = member.advertised.find(feature_level_key);
      entry != member.advertised.end()) {
    std::from_chars(entry->second.data(), entry->second.data() + entry->second.size(), level);
  }
  return level >= static_cast<int>(feature);
}

inline bool has_feature(const View& view, Feature feature) {
  return std::ranges::all_of(view.members,
                             [&](const Member& member) { return has_feature(member, feature); });
}

}  // namespace covey
