#pragma once

#include <doctest/doctest.h>

#include <algorithm>
#include <atomic>
#include <list>
#include <thread>

#include "covey/node.h"
#include "store/store.h"

namespace covey::test {

using namespace std::chrono_literals;
using Keys = std::map<std::string, std::string>;
using Lines = std::vector<std::string>;

inline constexpr Duration patience = 60s;

inline bool eventually(const std::function<bool()>& condition) {
  for (const TimePoint end = Clock::now() + patience; !condition();
       std::this_thread::sleep_for(2ms)) {
    if (Clock::now() > end) return false;
  }
  return true;
}

/// Nodes in this process. They have the services `echo`, `mark` and `hold`.
struct Nodes {
  Nodes() {
    extensions.services["echo"] = [](const StepContext& step) { return step.document; };
    extensions.services["mark"] = [](const StepContext& step) {
      return Bytes(std::string(step.document.view()).append(" ").append(step.node));
    };
    extensions.services["hold"] = [this](const StepContext& step) {
      ++holding;
      while (!released && !step.cancelled()) std::this_thread::sleep_for(1ms);
      --holding;
      return step.document;
    };
  }

  Node& start(const std::string& name, Keys more = {}) {
    more.insert(keys.begin(), keys.end());
    more["node.name"] = name;
    Node& node = nodes.emplace_back(NodeOptions{{}, more, extensions});
    node.start();
    return node;
  }

  void await_cluster() {
    for (Node& node : nodes) {
      REQUIRE(eventually([&] {
        const std::vector<NodeStatus> seen = node.status().nodes;
        return std::ranges::count(seen, NodeState::active, &NodeStatus::state) == std::ssize(nodes);
      }));
    }
  }

  Keys keys{{"store.url", "memory"},
            {"cluster.name", store::random_identity()},
            {"property_string", "SHARED_LOOPBACK:GMS(join_timeout=20)"},
            {"MaxThreads", "2"},
            {"process.echo.steps", "echo"},
            {"process.hold.steps", "hold"}};
  Extensions extensions;
  std::atomic<int> holding{0};
  std::atomic<bool> released{false};
  std::list<Node> nodes;
};

inline Instance ended(Node& node, InstanceId id) {
  return node.wait({id}, patience).at(0);
}

inline std::string result_of(Node& node, InstanceId id) {
  const Instance instance = ended(node, id);
  CHECK(instance.error == "");
  CHECK(instance.state == InstanceState::completed);
  return std::string(node.document(id).value().view());
}

inline Lines outcomes(Node& node, InstanceId id) {
  Lines lines;
  for (const InstanceEvent& event : node.history(id)) {
    lines.push_back(event.step.empty() ? event.outcome : event.step + " " + event.outcome);
  }
  return lines;
}

inline std::vector<InstanceId> submit_many(Node& node, const std::string& process, int count) {
  std::vector<InstanceId> ids;
  for (const Receipt& receipt :
       node.submit(std::vector<Submission>(count, {process, Bytes("in")}))) {
    ids.push_back(receipt.id);
  }
  return ids;
}

inline NodeStatus status_of(const Node& viewer, const std::string& name) {
  const std::vector<NodeStatus> nodes = viewer.status().nodes;
  const auto found = std::ranges::find(nodes, name, &NodeStatus::name);
  return found == nodes.end() ? NodeStatus{} : *found;
}

}  // namespace covey::test
