#pragma once

#include <doctest/doctest.h>

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "covey/node.h"
#include "store/store.h"
#include "support/databases/databases.h"

namespace covey::test {

using Keys = std::map<std::string, std::string>;

inline bool eventually(const std::function<bool()>& condition) {
  for (const TimePoint deadline = Clock::now() + std::chrono::seconds(60); !condition();) {
    if (Clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return true;
}

/// A getJobs over the numbers 1 to `count`.
inline std::vector<Job> numbers(std::string_view last_key, std::size_t limit, int count) {
  std::vector<Job> jobs;
  for (int n = std::stoi(std::string(last_key)) + 1; n <= count && jobs.size() < limit; ++n) {
    jobs.push_back({std::to_string(n)});
  }
  return jobs;
}

/// Nodes in this process that run `agent` under the id `work`. By default it finds `records`
/// numbers and counts their runs.
class AgentNodes {
 public:
  explicit AgentNodes(const std::string& queue = "group") {
    keys = {{"store.url", fresh_store("sqlite")}, {"cluster.name", store::random_identity()},
            {"agent.work.queue", queue},          {"agent.work.firstKey", "0"},
            {"agent.work.retryDelay", "1ms"},     {"agent.work.triggerOnStart", "false"}};
    agent.get_jobs = [this](const Criteria&, std::string_view last_key, std::size_t limit) {
      ++fetches;
      return numbers(last_key, limit, records);
    };
    agent.execute_job = [this](const Criteria&, const Job& job) { note(job); };
  }

  Agents& start(const std::string& name = "a") {
    NodeOptions options{.settings = keys};
    options.settings["node.name"] = name;
    // The first node has nobody to look for.
    options.settings["property_string"] = nodes.empty() ? "SHARED_LOOPBACK:GMS(join_timeout=20)"
                                                        : "SHARED_LOOPBACK:GMS(join_timeout=500)";
    options.extensions.agents["work"] = agent;
    nodes.push_back(std::make_unique<Node>(std::move(options)));
    nodes.back()->start();
    return nodes.back()->agents();
  }

  static AgentStatus finish(Agents& agents, std::int64_t ticket) {
    REQUIRE(eventually([&] { return agents.status("work").served >= ticket; }));
    return agents.status("work");
  }
  static AgentStatus pass(Agents& agents) { return finish(agents, agents.trigger("work")); }

  void note(const Job& job) {
    const std::lock_guard lock(mutex_);
    ++runs_[job.key];
  }
  /// How many keys ran how often.
  std::map<int, int> run_counts() {
    const std::lock_guard lock(mutex_);
    std::map<int, int> counts;
    for (const auto& [key, runs] : runs_) ++counts[runs];
    return counts;
  }

  Keys keys;
  Agent agent;
  std::atomic<int> records = 100;
  std::atomic<int> fetches = 0;
  std::atomic<bool> gate = false;

  void await_gate(const Criteria& criteria) const {
    eventually([&] { return gate || criteria.cancelled(); });
  }

 private:
  std::mutex mutex_;
  std::map<std::string, int> runs_;

 public:
  std::vector<std::unique_ptr<Node>> nodes;  ///< Last, so that they stop first.
};

using Counts = std::map<int, int>;

}  // namespace covey::test
