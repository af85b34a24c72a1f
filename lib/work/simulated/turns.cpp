#include "simulated_work/turns.h"

#include <fmt/format.h>

#include "process/position.h"

namespace covey::sim {

WorkTurns::WorkTurns(Cluster& cluster) : cluster_(cluster) {
  Timeline& time = cluster.time;
  if (!cluster.settings.store_outlives_node || time.chance(0.5)) return;
  const auto up_to = [&](std::size_t most) {
    return 1 + static_cast<std::int64_t>(time.below(most));
  };
  limits_["few"] = {up_to(3)};
  limits_["slow"] = {time.chance(0.3) ? up_to(4) : 0, {up_to(30), 200 + up_to(800)}};
  for (const auto& [name, limit] : limits_) {
    cluster.catalog.rules[store::limit_rule][name] = store::encode(limit);
    for (const auto& [step, definition] : cluster.catalog.steps) {
      if (time.chance(0.4)) limits_of_step_[step].insert(name);
    }
  }
  for (const auto& [step, names] : limits_of_step_)
    cluster.catalog.rules[store::step_limits_rule][step] =
        fmt::format("{}", fmt::join(names, "\n"));
}

std::string WorkTurns::check_commit(const store::Transaction& transaction,
                                    const store::Outcomes& outcomes) {
  for (const auto* some : {&outcomes.submissions, &outcomes.changes}) {
    for (const store::Outcome& outcome : *some) {
      if (!outcome.applied()) continue;
      std::string broken =
          check_order(outcome.instance) + check_limits(outcome.instance, transaction.now);
      if (!broken.empty()) return broken;
    }
  }
  return {};
}

/// One that an operator has restarted after its end need not go before later ones.
std::string WorkTurns::check_order(const store::Instance& row) {
  if (row.order_key.empty()) return {};
  std::set<InstanceId>& unfinished = unfinished_[row.order_key];
  InstanceId& begun = begun_[row.order_key];
  if (store::is_finished(row.state)) {
    unfinished.erase(row.id);
    finished_once_.insert(row.id);
    if (begun == row.id) begun = 0;
    return {};
  }
  unfinished.insert(row.id);
  if (row.state != store::State::running) return {};
  for (const InstanceId other : unfinished) {
    if (other != row.id && (other == begun || (other < row.id && !finished_once_.contains(other))))
      return fmt::format("instance {} ran before {} of its order key had finished", row.id, other);
  }
  begun = row.id;
  return {};
}

std::string WorkTurns::check_limits(const store::Instance& row, store::WallTime now) {
  for (auto& [name, ids] : running_) ids.erase(row.id);
  if (row.state != store::State::running || limits_.empty()) return {};
  const std::string& step =
      cluster_.records.at(row.id).steps.at(process::decode_position(row.position).step);
  for (const std::string& name : limits_of_step_[step]) {
    const store::Limit& limit = limits_.at(name);
    running_[name].insert(row.id);
    std::vector<store::WallTime>& starts = starts_[name];
    starts.push_back(now);
    if (limit.concurrency != 0 && std::ssize(running_[name]) > limit.concurrency)
      return fmt::format("{} steps run under the limit {}", running_[name].size(), name);
    // A commit's time is that of its sending, so two may arrive out of order by the store's delay.
    const store::WallTime slack = 2 * cluster_.store_delay / std::chrono::milliseconds(1) + 1;
    if (limit.rate.count != 0 && std::ssize(starts) > limit.rate.count &&
        now - starts.rbegin()[limit.rate.count] < limit.rate.period_ms - slack)
      return fmt::format("steps start more often than {}", limit.rate.text());
  }
  return {};
}

std::string WorkTurns::check_end() {
  for (const auto& [name, use] : cluster_.stores.front().limit_uses()) {
    if (use.running != 0 || use.waiting != 0)
      return fmt::format("the limit {} still counts {} running and {} waiting", name, use.running,
                         use.waiting);
  }
  return {};
}

}  // namespace covey::sim
