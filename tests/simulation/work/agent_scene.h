#pragma once

#include <fmt/core.h>

#include "scene.h"

namespace covey::test {

/// A simulated cluster with the agent `work`, whose getJobs finds `rows`.
struct AgentScene : Scene {
  explicit AgentScene(const std::string& queue = "group") {
    agents.push_back({.id = "work", .queue = queue, .trigger_on_start = false});
    agent().code.get_jobs = [this](const Criteria&, std::string_view last_key, std::size_t limit) {
      std::vector<Job> page;
      for (auto row = rows.upper_bound(std::string(last_key));
           row != rows.end() && page.size() < limit; ++row) {
        page.push_back({row->first, row->second});
      }
      return page;
    };
    agent().code.get_jobs_only_reads = true;
    agent().code.execute_job = [this](const Criteria& criteria, const Job& job) {
      if (on_job) on_job(criteria, job);
    };
  }

  /// The settings of the nodes that are added from now on.
  agents::AgentSettings& agent() { return agents.front(); }

  static std::string key(int number) { return fmt::format("k{:04}", number); }
  void set_row(int number, Duration job_time) {
    rows[key(number)] = std::to_string(job_time / 1us);
  }
  void fill(int count, Duration job_time) {
    for (int number = 1; number <= count; ++number) set_row(number, job_time);
  }

  AgentStatus status(const std::string& node) {
    return (*this)[node].machines.agents.find("work").status();
  }
  /// Adds a node, and runs until it has joined and some node has the lock.
  sim::Node& join(const std::string& name) {
    sim::Node& node = add(name);
    REQUIRE(run_until([&] { return node.joined() && !status(name).holder.empty(); }));
    time.run_for(200ms);
    return node;
  }
  store::AgentReply ask(const std::string& name, const store::AgentRequest& request) {
    sim::Node& node = (*this)[name];
    store::AgentReply reply = node.store->ask_agent("work", request);
    node.post({}, [&node, row = reply.row] { node.machines.agents.find("work").changed(row); });
    return reply;
  }
  std::int64_t trigger(const std::string& node) {
    return ask(node, {store::AgentRequest::Kind::trigger}).row.triggers;
  }
  AgentStatus await(const std::string& node, std::int64_t ticket, Duration limit = 5min) {
    REQUIRE(run_until([&] { return status(node).served >= ticket; }, limit));
    return status(node);
  }
  AgentStatus pass(const std::string& node) { return await(node, trigger(node)); }

  /// How many keys succeeded how often.
  std::map<std::size_t, int> run_counts() const {
    std::map<std::size_t, int> counts;
    for (const auto& [job, runs] : job_runs) ++counts[runs.size()];
    return counts;
  }

  std::map<std::string, std::string> rows;  ///< Each job's key and data.
  std::function<void(const Criteria&, const Job&)> on_job;
};

using RunCounts = std::map<std::size_t, int>;

}  // namespace covey::test
