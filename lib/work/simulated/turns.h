#pragma once

#include <map>
#include <set>
#include <string>

#include "simulated_work/cluster.h"

namespace covey::sim {

/// Puts steps under limits, as the seed chooses, and checks those and the order keys against what
/// is committed to the shared store.
class WorkTurns {
 public:
  /// Changes the cluster's processes, so make it before any node.
  explicit WorkTurns(Cluster& cluster);

  /// Returns the promise that the commit has broken, or nothing.
  std::string check_commit(const store::Transaction& transaction, const store::Outcomes& outcomes);
  /// Returns what the store still counts, although all has ended, or nothing.
  std::string check_end();

 private:
  std::string check_order(const store::Instance& row);
  std::string check_limits(const store::Instance& row, store::WallTime now);

  Cluster& cluster_;
  std::map<std::string, store::Limit> limits_;
  std::map<std::string, std::set<std::string>> limits_of_step_;
  std::map<std::string, std::set<InstanceId>> running_;         ///< By limit.
  std::map<std::string, std::vector<store::WallTime>> starts_;  ///< By limit.
  std::map<std::string, std::set<InstanceId>> unfinished_;      ///< By order key.
  std::map<std::string, InstanceId> begun_;  ///< By order key: the unfinished one that has run.
  std::set<InstanceId> finished_once_;
};

}  // namespace covey::sim
