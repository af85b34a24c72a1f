#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "covey/controls.h"
#include "store/store.h"

// The pauses that the cluster's settings hold. Each lasts until a time, which may be `never`.
namespace covey::store {

using covey::PauseKind;

/// The end of a node's own pause, if the queue was resumed there while it is paused for all.
inline constexpr WallTime resumed_here = 1;

struct StoredPause {
  PauseKind kind{};
  std::string name;
  std::string node;  ///< Set for a queue that is paused on one node.
  WallTime until = never;
  WallTime given = 0;  ///< When it was ordered. `set_pause` needs this for a schedule.
};

/// Returns the pauses that have not ended by `now`.
std::vector<StoredPause> pauses_in(const ClusterSettings& settings, WallTime now);
/// The start and end of each of a schedule's latest pauses, since its ticks may be decided late.
using PausedTimes = std::vector<std::pair<WallTime, WallTime>>;
PausedTimes paused_times(const ClusterSettings& settings, const std::string& schedule);
/// Whether it is paused for the whole cluster.
bool is_paused(const ClusterSettings& settings, PauseKind kind, const std::string& name,
               WallTime now);
/// Stores the pause, or with `until` zero ends it. A pause or resumption for the whole cluster
/// takes the place of those for single nodes.
void set_pause(ClusterSettings& settings, const StoredPause& pause);
/// The name of the setting that holds a pause for the whole cluster.
std::string pause_setting(PauseKind kind, const std::string& name);

}  // namespace covey::store
