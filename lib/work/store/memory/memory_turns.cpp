#include "store/memory/memory_turns.h"

#include <ranges>

namespace covey::store {

OrderRead MemoryTurns::read(const std::map<std::string, OrderKeyWanted>& wanted) const {
  OrderRead read;
  for (const auto& [key, each] : wanted) {
    std::set<InstanceId>& ids = read.keys[key];
    if (const auto step = cancelled_.find(key);
        step != cancelled_.end() && step->second > wall_time())
      read.cancelled.insert(*step);
    const auto found = order_.find(key);
    if (found == order_.end()) continue;
    for (const InstanceId id : found->second | std::views::take(each.lowest())) ids.insert(id);
  }
  return read;
}

LimitsRead MemoryTurns::read(const std::set<std::string>& wanted, const ClusterSettings& settings,
                             std::function<Instance(InstanceId)> row) {
  if (wanted.empty()) return {};
  LimitsRead read{settings};
  for (const std::string& name : wanted) read.uses[name] = uses_[name];
  read.waiting = [this, row = std::move(row)](const std::string& limit, std::int64_t count) {
    std::vector<Instance> rows;
    for (const InstanceId id : limited_[limit] | std::views::take(count)) rows.push_back(row(id));
    return rows;
  };
  return read;
}

void MemoryTurns::write(const Plan& plan) {
  for (const auto& [entry, present] : plan.order.unfinished) {
    std::set<InstanceId>& ids = order_[entry.first];
    ids.erase(entry.second);
    if (present) ids.insert(entry.second);
    if (ids.empty()) order_.erase(entry.first);
  }
  if (!plan.order.cancelled.empty())
    std::erase_if(cancelled_, [now = wall_time()](const auto& step) { return step.second < now; });
  for (const auto& [key, ends] : plan.order.cancelled) cancelled_[key] = ends;
  for (const auto& [name, use] : plan.limits) uses_[name] = use;
}

std::map<std::string, OrderKey> MemoryTurns::order_keys(const std::set<std::string>& keys) const {
  std::map<std::string, OrderKey> found;
  for (const std::string& key : keys) {
    if (const auto ids = order_.find(key); ids != order_.end())
      found[key] = {*ids->second.begin(), std::ssize(ids->second)};
  }
  return found;
}

}  // namespace covey::store
