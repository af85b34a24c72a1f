#pragma once

#include <functional>
#include <set>
#include <string>

#include "runtime/lease_keeper.h"
#include "scheduler/queues/instance_table.h"

namespace covey::scheduler {

/// Takes over the instances of nodes that hold no lease, and first those that this node had before
/// it restarted.
class Takeovers {
 public:
  /// `inherited` is called whenever the store may have given this node rows that it does not know.
  Takeovers(const Settings& settings, runtime::LeaseKeeper& lease, InstanceTable& table, Host& host,
            std::function<void()> inherited);

  /// Whether what this node was running before its restart has been recovered.
  bool recovered_own() const { return recovered_own_; }
  bool idle() const { return under_way_.empty(); }

 private:
  void on_round(const std::vector<std::string>& absent);
  void begin(const std::string& from);

  const Settings& settings_;
  const runtime::LeaseKeeper& lease_;
  InstanceTable& table_;
  Host& host_;
  std::function<void()> inherited_;
  std::int64_t token_ = 0;  ///< The fencing token of this node's lease, as last seen.
  std::set<std::string> under_way_;
  bool recovered_own_ = false;
};

}  // namespace covey::scheduler
