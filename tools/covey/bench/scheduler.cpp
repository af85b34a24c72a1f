#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "bench/nodes.h"
#include "bench/numbers.h"
#include "bench/scheduler_cluster.h"
#include "command.h"

namespace covey::tool {
namespace {

constexpr int bench_threads = SchedulerCluster::threads_per_node;
constexpr std::int64_t waiting_run_ms = 4000;

using Workload = std::function<void(SchedulerCluster&)>;

/// Returns the time from the first submission to the last commit, on a new cluster.
double seconds_for(const std::string& store, int nodes, const Workload& submit) {
  SchedulerCluster cluster(store, nodes);
  const TimePoint began = Clock::now();
  submit(cluster);
  cluster.finish();
  const Duration took = Clock::now() - began;
  cluster.stop();
  return in_seconds(took);
}

double batched_per_second(const std::string& store, int nodes, std::int64_t count,
                          std::int64_t step_ms = 0) {
  const auto submit = [&](SchedulerCluster& cluster) { cluster.submit_batches(count, step_ms); };
  return static_cast<double>(count) / seconds_for(store, nodes, submit);
}

double singly_per_second(const std::string& store, std::int64_t count, std::int64_t submitters) {
  const auto submit = [&](SchedulerCluster& cluster) { cluster.submit_singly(count, submitters); };
  return static_cast<double>(count) / seconds_for(store, 1, submit);
}

/// Returns the time that it takes to store a backlog in a paused queue and then to run all of it.
double backlog_seconds(const std::string& store, std::int64_t count) {
  return seconds_for(store, 1, [&](SchedulerCluster& cluster) {
    cluster.pause(true);
    cluster.submit_batches(count);
    cluster.pause(false);
  });
}

class SchedulerBenchmark : public Command {
 public:
  std::vector<Option> options() override {
    return {{"--store", &store_,
             "A scratch store for the durable figures, which keeps the instances; by default "
             "temporary SQLite files in the working directory"},
            {"--instances", &instances_,
             "For each rate in batches, and the larger backlog; the other figures take fewer"},
            {"--submitters", &submitters_, "How many threads submit single instances at once"},
            {"--nodes", &nodes_,
             "The largest cluster; sizes double from 1, and each node is a process"},
            {"--step-ms", &step_ms_, "How long a step waits while the speed-up is measured"},
            {"--json", &json_, "Print JSON"}};
  }

  int run() override {
    check_bench_range("--instances", static_cast<double>(instances_), 10, 1e7);
    check_bench_range("--nodes", static_cast<double>(nodes_), 1, 32);
    check_bench_range("--step-ms", static_cast<double>(step_ms_), 1, 1000);
    check_bench_range("--submitters", static_cast<double>(submitters_), 1, 256);
    if (!store_.empty()) store::check_url(store_);
    if (store_ == "memory") throw ConfigError("--store must be durable; memory is always measured");
    ScratchStores folder;
    const StoreSource durable = [&] { return store_.empty() ? folder.new_store() : store_; };
    measure_rates("memory", [] { return "memory"; });
    measure_rates("durable", durable);
    const double small = backlog_seconds(durable(), instances_ / 10);
    report("backlog_time_ratio", "times the time for ten times the backlog",
           backlog_seconds(durable(), instances_) / small);
    measure_speed_up(durable);
    if (json_) fmt::print("{}\n", figures_.dump());
    return 0;
  }

 private:
  using StoreSource = std::function<std::string()>;

  void measure_rates(const std::string& kind, const StoreSource& store) {
    report(kind + "_per_second",
           fmt::format("one-step no-op processes a second, in batches, {} store", kind),
           batched_per_second(store(), 1, instances_));
    const auto singly = [&](const char* key, std::int64_t count, std::int64_t submitters) {
      report(kind + key,
             fmt::format("three-step processes a second, submitted singly by {} thread{}, {} store",
                         submitters, submitters == 1 ? "" : "s", kind),
             singly_per_second(store(), std::max(count, submitters), submitters));
    };
    singly("_one_submitter_per_second", instances_ / 50, 1);
    singly("_many_submitters_per_second", instances_ / 10, submitters_);
  }

  /// Each node has the same amount of work whatever the size of the cluster, so a linear speed-up
  /// would take the same time as one node does.
  void measure_speed_up(const StoreSource& store) {
    const std::int64_t waits = std::min(bench_threads * waiting_run_ms / step_ms_, instances_);
    const double alone = batched_per_second(store(), 1, waits, step_ms_);
    report(
        "waiting_per_second",
        fmt::format("steps of {} ms a second on one node of {} threads", step_ms_, bench_threads),
        alone);
    for (int nodes = 2; nodes <= nodes_; nodes *= 2) {
      report(fmt::format("percent_of_linear_{}", nodes),
             fmt::format("percent of linear speed-up on {} nodes, all submitted to one", nodes),
             100 * batched_per_second(store(), nodes, waits * nodes, step_ms_) / (alone * nodes));
    }
  }

  void report(const std::string& key, const std::string& meaning, double value) {
    figures_[key] = value;
    if (!json_) fmt::print("{:>10.1f}  {}\n", value, meaning);
    std::fflush(stdout);
  }

  std::string store_;
  std::int64_t instances_ = 100'000;
  std::int64_t nodes_ = 8;
  std::int64_t step_ms_ = 20;
  std::int64_t submitters_ = 16;
  bool json_ = false;
  nlohmann::ordered_json figures_;
};

const Registered<SchedulerBenchmark> bench_scheduler(
    "bench scheduler", "Measure process rates, the cost of a backlog, and speed-up over nodes");

}  // namespace
}  // namespace covey::tool
