#include "bench/scheduler_cluster.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <span>
#include <thread>

#include "bench/nodes.h"

namespace covey::tool {
namespace {

constexpr std::int64_t submit_batch = 1000;
constexpr Duration order_patience = std::chrono::hours(1);

/// What the benchmark asks of a node. Each answer is the number of instances that it has completed.
struct NodeOrder {
  enum class Kind { report, submit_batches, submit_singly, pause, resume, stop };

  Kind kind = Kind::report;
  std::int64_t count = 0;
  std::int64_t step_ms = 0;
  std::int64_t submitters = 0;
};

NodeOptions scheduler_node_options(const std::string& store, const std::string& run, int number) {
  NodeOptions options = bench_node_options(store, run, number);
  options.settings.insert({{"MaxThreads", std::to_string(SchedulerCluster::threads_per_node)},
                           {"QueueDepth.4", "100000000"},
                           {"process.bench-nothing.steps", "nothing"},
                           {"process.bench-three.steps", "first,second,third"},
                           {"process.bench-wait.steps", "wait"}});
  for (const char* name : {"nothing", "first", "second", "third"})
    options.extensions.services[name] = [](const StepContext& step) { return step.document; };
  options.extensions.services["wait"] = [](const StepContext& step) {
    std::this_thread::sleep_for(
        std::chrono::milliseconds(std::stoi(std::string(step.document.view()))));
    return step.document;
  };
  return options;
}

/// Each document is 100 bytes, and holds the milliseconds for which a waiting step waits.
std::string bench_document(std::int64_t step_ms) {
  return fmt::format("{:<100}", step_ms);
}

void submit_in_batches(Node& node, const NodeOrder& order) {
  const Submission one{order.step_ms > 0 ? "bench-wait" : "bench-nothing",
                       Bytes(bench_document(order.step_ms))};
  for (std::int64_t left = order.count; left > 0; left -= submit_batch)
    node.submit(std::vector(std::min(left, submit_batch), one));
}

void submit_one_by_one(Node& node, const NodeOrder& order) {
  std::atomic<std::int64_t> left = order.count;
  std::vector<std::future<void>> submitters(order.submitters);
  for (std::future<void>& submitter : submitters) {
    submitter = std::async(std::launch::async, [&] {
      while (left-- > 0) node.submit("bench-three", bench_document(0));
    });
  }
  for (std::future<void>& submitter : submitters) submitter.get();
}

std::int64_t completed_by(const Node& node) {
  const std::vector<NodeStatus> seen = node.status().nodes;
  return std::ranges::find(seen, node.name(), &NodeStatus::name)->completed;
}

[[noreturn]] void serve_orders(const NodeOptions& options, int size, const ProcessLink& link) {
  using Kind = NodeOrder::Kind;
  Node node(options);
  node.start();
  link.send(true);
  await_active_nodes(node, size);
  for (;;) {
    const auto order = link.receive<NodeOrder>(order_patience);
    if (order.kind == Kind::submit_batches) submit_in_batches(node, order);
    if (order.kind == Kind::submit_singly) submit_one_by_one(node, order);
    if (order.kind == Kind::pause || order.kind == Kind::resume)
      node.pause_queue(4, order.kind == Kind::pause);
    if (order.kind == Kind::stop) node.stop();
    link.send(completed_by(node));
  }
}

/// Gives each node the order, and returns how many instances they have completed together.
std::int64_t order_nodes(std::span<const std::unique_ptr<ChildProcess>> nodes,
                         const NodeOrder& order) {
  for (const auto& node : nodes) node->link().send(order);
  std::int64_t completed = 0;
  for (const auto& node : nodes) completed += node->link().receive<std::int64_t>(order_patience);
  return completed;
}

}  // namespace

SchedulerCluster::SchedulerCluster(const std::string& store, int size) {
  const std::string run = store::random_identity().substr(0, 8);
  for (int number = 1; number <= size; ++number) {
    // The options are made before the fork, since their port comes from the id of this process.
    const NodeOptions options = scheduler_node_options(store, run, number);
    nodes_.push_back(std::make_unique<ChildProcess>(
        [&](const ProcessLink& link) { serve_orders(options, size, link); }));
    nodes_.back()->link().receive<bool>();
  }
  order_nodes(nodes_, {});
}

void SchedulerCluster::submit_batches(std::int64_t count, std::int64_t step_ms) {
  order_nodes({nodes_.data(), 1}, {NodeOrder::Kind::submit_batches, count, step_ms});
  submitted_ += count;
  step_ = std::chrono::milliseconds(step_ms);
}

void SchedulerCluster::submit_singly(std::int64_t count, std::int64_t submitters) {
  order_nodes({nodes_.data(), 1}, {NodeOrder::Kind::submit_singly, count, 0, submitters});
  submitted_ += count;
}

void SchedulerCluster::pause(bool paused) {
  order_nodes(nodes_, {paused ? NodeOrder::Kind::pause : NodeOrder::Kind::resume});
}

void SchedulerCluster::finish() {
  await_condition([&] {
    const std::int64_t left = submitted_ - order_nodes(nodes_, {});
    // Asking takes processor time from the nodes, so wait until they could have finished.
    std::this_thread::sleep_for(step_ * (left / (threads_per_node * std::ssize(nodes_)) - 1));
    return left <= 0;
  });
}

void SchedulerCluster::stop() {
  order_nodes(nodes_, {NodeOrder::Kind::stop});
}

}  // namespace covey::tool
