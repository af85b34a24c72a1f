#pragma once

#include <doctest/doctest.h>

#include <algorithm>

#include "simulated_work/cluster.h"

namespace covey::test {

using namespace std::chrono_literals;
using store::State;

/// A simulated cluster, with the questions that the tests ask of it.
struct Scene : sim::Cluster {
  using Cluster::Cluster;

  process::ProcessDefinition& define(const std::string& name, int steps = 1) {
    return catalog[name] = sim::plain_process(name, steps);
  }

  std::vector<InstanceId> send(const std::string& node, int count, Duration step_time,
                               const std::string& process = "work") {
    return submit((*this)[node], process, step_time, count);
  }

  NodeStatus seen(const std::string& by, const std::string& name) {
    const std::vector<NodeStatus> nodes = (*this)[by].scheduler.status().nodes;
    const auto found = std::ranges::find(nodes, name, &NodeStatus::name);
    REQUIRE(found != nodes.end());
    return *found;
  }
  QueueStatus queue(const std::string& node, int number) {
    return seen(node, node).queues.at(number - 1);
  }
  const scheduler::Counters& counters(const std::string& node) {
    return (*this)[node].scheduler.counters();
  }
  store::Instance row(InstanceId id) { return stores.front().find(id).value(); }
  const sim::Record::Start& first_start(InstanceId id) { return records.at(id).starts.at(0); }

  int logged(const std::string& node, const std::string& text) {
    const auto has = [&](const std::string& line) { return line.find(text) != std::string::npos; };
    return static_cast<int>(std::ranges::count_if((*this)[node].log_lines, has));
  }

  /// The node's warnings, one a line.
  std::string warnings(const std::string& node) {
    std::string text;
    for (const std::string& each : (*this)[node].scheduler.status().warnings) text += each + "\n";
    return text;
  }
  std::string why_waiting(const std::string& node, InstanceId id) {
    return (*this)[node].scheduler.why_waiting({row(id)}).front();
  }

  /// Runs to the end: all must complete, with each step started once.
  void finish(std::size_t steps = 1) {
    REQUIRE(run_out(1h));
    CHECK(count(State::completed) == std::ssize(records));
    CHECK(std::ranges::all_of(records, [&](auto& r) { return r.second.starts.size() == steps; }));
  }
};

template <typename Kind>
bool is(const scheduler::PeerMessage& message) {
  return std::holds_alternative<Kind>(message);
}

}  // namespace covey::test
