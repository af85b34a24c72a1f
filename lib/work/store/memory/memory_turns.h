#pragma once

#include <map>
#include <set>

#include "store/plan.h"

namespace covey::store {

/// A memory store's order keys and limits. Not thread-safe.
class MemoryTurns {
 public:
  OrderRead read(const std::map<std::string, OrderKeyWanted>& wanted) const;
  LimitsRead read(const std::set<std::string>& wanted, const ClusterSettings& settings,
                  std::function<Instance(InstanceId)> row);
  void write(const Plan& plan);
  void add_limited(const Instance& row) { limited_[row.limits].insert(row.id); }
  void remove_limited(const Instance& row) { limited_[row.limits].erase(row.id); }

  std::map<std::string, OrderKey> order_keys(const std::set<std::string>& keys) const;
  const LimitUses& uses() const { return uses_; }

 private:
  OrderKeys order_;
  CancelledSteps cancelled_;
  LimitUses uses_;
  std::map<std::string, std::set<InstanceId>> limited_;
};

}  // namespace covey::store
