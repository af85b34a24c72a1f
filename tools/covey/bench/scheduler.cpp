#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <thread>

#include "bench/nodes.h"
#include "bench/numbers.h"
#include "command.h"

namespace covey::tool {
namespace {

constexpr int bench_threads = 4;
constexpr std::int64_t waiting_run_ms = 4000;
constexpr std::int64_t submit_batch = 1000;

std::unique_ptr<Node> bench_node(const std::string& store, const std::string& run, int number) {
  NodeOptions options = bench_node_options(store, run, number);
  options.settings.insert({{"MaxThreads", std::to_string(bench_threads)},
                           {"QueueDepth.4", "100000000"},
                           {"process.bench-nothing.steps", "nothing"},
                           {"process.bench-wait.steps", "wait"}});
  options.extensions.services["nothing"] = [](const StepContext& step) { return step.document; };
  options.extensions.services["wait"] = [](const StepContext& step) {
    std::this_thread::sleep_for(
        std::chrono::milliseconds(std::stoi(std::string(step.document.view()))));
    return step.document;
  };
  return std::make_unique<Node>(std::move(options));
}

class SchedulerCluster {
 public:
  SchedulerCluster(const std::string& store, int size) {
    const std::string run = store::random_identity().substr(0, 8);
    for (int number = 1; number <= size; ++number) {
      nodes_.push_back(bench_node(store, run, number));
      nodes_.back()->start();
    }
    await_active_nodes(first(), size);
  }

  Node& first() { return *nodes_.front(); }

  /// Submits instances. Each document is 100 bytes, and holds the milliseconds for which a waiting
  /// step waits.
  void submit(const std::string& process, std::int64_t count, std::int64_t step_ms = 0) {
    const Submission one{process, Bytes(fmt::format("{:<100}", step_ms))};
    for (std::int64_t left = count; left > 0; left -= submit_batch) {
      first().submit(std::vector(std::min(left, submit_batch), one));
    }
    submitted_ += count;
  }

  /// Waits until every submitted instance has completed, and that has been committed.
  void finish() {
    await_condition([&] {
      std::int64_t completed = 0;
      for (const auto& node : nodes_) completed += own_status(*node).completed;
      return completed >= submitted_;
    });
  }

 private:
  static NodeStatus own_status(const Node& node) {
    const std::vector<NodeStatus> seen = node.status().nodes;
    return *std::ranges::find(seen, node.name(), &NodeStatus::name);
  }

  std::vector<std::unique_ptr<Node>> nodes_;
  std::int64_t submitted_ = 0;
};

/// Returns the instances per second, from the first submission to the last commit.
double instances_per_second(const std::string& store, int nodes, std::int64_t count,
                            std::int64_t step_ms = 0) {
  SchedulerCluster cluster(store, nodes);
  const TimePoint began = Clock::now();
  cluster.submit(step_ms > 0 ? "bench-wait" : "bench-nothing", count, step_ms);
  cluster.finish();
  return static_cast<double>(count) / in_seconds(Clock::now() - began);
}

/// Returns the time that it takes to store a backlog in a paused queue and then to run all of it.
double backlog_seconds(const std::string& store, std::int64_t count) {
  SchedulerCluster cluster(store, 1);
  cluster.first().pause_queue(4, true);
  const TimePoint began = Clock::now();
  cluster.submit("bench-nothing", count);
  cluster.first().pause_queue(4, false);
  cluster.finish();
  return in_seconds(Clock::now() - began);
}

class SchedulerBenchmark : public Command {
 public:
  std::vector<Option> options() override {
    return {{"--store", &store_,
             "A scratch store for the durable figures, which keeps the instances; by default "
             "temporary SQLite files in the working directory"},
            {"--instances", &instances_, "For each rate, and the larger backlog"},
            {"--nodes", &nodes_, "The largest cluster; sizes double from 1"},
            {"--step-ms", &step_ms_, "How long a step waits while the speed-up is measured"},
            {"--json", &json_, "Print JSON"}};
  }

  int run() override {
    check_bench_range("--instances", static_cast<double>(instances_), 10, 1e7);
    check_bench_range("--nodes", static_cast<double>(nodes_), 1, 32);
    check_bench_range("--step-ms", static_cast<double>(step_ms_), 1, 1000);
    if (!store_.empty()) store::check_url(store_);
    ScratchStores folder;
    const auto durable = [&] { return store_.empty() ? folder.new_store() : store_; };
    report("memory_per_second", "no-op processes a second, memory store",
           instances_per_second("memory", 1, instances_));
    report("durable_per_second", "no-op processes a second, durable store",
           instances_per_second(durable(), 1, instances_));
    const double small = backlog_seconds(durable(), instances_ / 10);
    report("backlog_time_ratio", "times the time for ten times the backlog",
           backlog_seconds(durable(), instances_) / small);

    const std::int64_t waits = std::min(bench_threads * waiting_run_ms / step_ms_, instances_);
    const double alone = instances_per_second(durable(), 1, waits, step_ms_);
    report(
        "waiting_per_second",
        fmt::format("steps of {} ms a second on one node of {} threads", step_ms_, bench_threads),
        alone);
    for (int nodes = 2; nodes <= nodes_; nodes *= 2) {
      report(
          fmt::format("percent_of_linear_{}", nodes),
          fmt::format("percent of linear speed-up on {} nodes, all submitted to one", nodes),
          100 * instances_per_second(durable(), nodes, waits * nodes, step_ms_) / (alone * nodes));
    }
    if (json_) fmt::print("{}\n", figures_.dump());
    return 0;
  }

 private:
  void report(const std::string& key, const std::string& meaning, double value) {
    figures_[key] = value;
    if (!json_) fmt::print("{:>10.1f}  {}\n", value, meaning);
    std::fflush(stdout);
  }

  std::string store_;
  std::int64_t instances_ = 100'000;
  std::int64_t nodes_ = 8;
  std::int64_t step_ms_ = 100;
  bool json_ = false;
  nlohmann::ordered_json figures_;
};

const Registered<SchedulerBenchmark> bench_scheduler(
    "bench scheduler", "Measure process rates, the cost of a backlog, and speed-up over nodes");

}  // namespace
}  // namespace covey::tool
