#pragma once

#include <map>
#include <string>
#include <vector>

#include "simulated_work/cluster.h"

namespace covey::sim {

/// Where a run's work may go, as the seed chooses: the nodes' sites, the steps' pins, and perhaps a
/// user's policy that answers at random.
class WorkPlacement {
 public:
  /// Pins the steps of the cluster's catalog, so make it after those and before any node.
  explicit WorkPlacement(Cluster& cluster);

  /// Whether the step's mandatory pin, if any, has the node. This does not use `NodeSet`.
  bool allows(const std::string& step, const std::string& node) const;
  /// Starts one member of each mandatory pin that has none left, which must be enough for its work.
  void revive_pins();

 private:
  void pin(process::StepDefinition& step) const;

  Cluster& cluster_;
  std::map<std::string, std::vector<std::string>> mandatory_;  ///< The entries, by step.
};

}  // namespace covey::sim
