#pragma once

#include <string>
#include <vector>

#include "store/cluster_settings.h"

namespace covey::scheduler {

/// What one turn of a node's purging has found and done.
struct PurgeRound {
  store::Retention retention;
  store::ProcessRetention by_process;
  std::size_t instances = 0;
  bool more = false;  ///< It stopped at a full page.
  /// Why the instances of some processes are kept past their time.
  std::vector<std::string> warnings;
};

/// Removes up to a page of each kind of old rows. An instance that is to be archived goes only once
/// it has been, which is left to the first running node whose settings name that archive.
PurgeRound purge_round(store::Store& store, const std::string& node, store::WallTime own_time);

}  // namespace covey::scheduler
