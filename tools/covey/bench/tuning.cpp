// The figures of docs/tuning-scheduler.md, from the real scheduler in virtual time.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "bench/numbers.h"
#include "command.h"
#include "simulated_work/cluster.h"

namespace covey::tool {
namespace {

constexpr int tuning_threads = 4;
constexpr double mean_step_seconds = 0.2;
constexpr double utilisation = 0.85;
constexpr int burst_per_node = 200;

double exponential(sim::Timeline& time, double mean) {
  return -mean * std::log((static_cast<double>(time.below(1'000'000)) + 1) / 1e6);
}

void start_tuned(sim::Cluster& cluster, int nodes, bool by_weight, double threshold) {
  cluster.settings.threads = tuning_threads;
  cluster.settings.by_weight = by_weight;
  cluster.settings.threshold = threshold;
  cluster.start(nodes);
}

/// Random arrivals, of which half go to the first node and the others to any.
nlohmann::ordered_json steady_figures(sim::Cluster& cluster, Duration length) {
  const std::vector<sim::Node*> nodes = cluster.joined();
  const double gap =
      mean_step_seconds / (utilisation * tuning_threads * static_cast<double>(nodes.size()));
  for (const TimePoint end = cluster.time.now() + length; cluster.time.now() < end;) {
    sim::Node& node = *nodes[cluster.time.chance(0.5) ? 0 : cluster.time.below(nodes.size())];
    cluster.submit(node, "work", from_seconds(exponential(cluster.time, mean_step_seconds)));
    cluster.time.run_for(from_seconds(exponential(cluster.time, gap)));
  }
  if (!cluster.run_out(100 * length)) throw Error("the simulated work did not end");
  std::vector<double> waits;
  waits.reserve(cluster.records.size());
  for (const auto& [id, record] : cluster.records) {
    waits.push_back(1000 * in_seconds(record.starts.front().time - record.submitted));
  }
  std::ranges::sort(waits);
  const auto count = static_cast<double>(waits.size());
  return {{"mean_wait_ms", std::accumulate(waits.begin(), waits.end(), 0.0) / count},
          {"p99_wait_ms", waits[waits.size() * 99 / 100]},
          {"moves_per_process", static_cast<double>(cluster.moves()) / count}};
}

/// The share of a linear speed-up, when all the work arrives at one node at once.
double burst_efficiency(sim::Cluster& cluster, int nodes) {
  const TimePoint began = cluster.time.now();
  cluster.submit(cluster["n1"], "work", from_seconds(mean_step_seconds), burst_per_node * nodes);
  if (!cluster.run_out(std::chrono::hours(1))) throw Error("the simulated work did not end");
  const double ideal = burst_per_node * mean_step_seconds / tuning_threads;
  return ideal / in_seconds(cluster.time.now() - began);
}

class BenchTuning : public Command {
 public:
  std::vector<Option> options() override {
    return {{"--nodes", &nodes_, "The cluster's size while the threshold varies"},
            {"--max-nodes", &max_nodes_, "The largest cluster while the size varies"},
            {"--seconds", &seconds_, "Virtual time during which work arrives"},
            {"--seed", &seed_, "One seed gives one result"},
            {"--json", &json_, "Print JSON"}};
  }

  int run() override {
    check_bench_range("--nodes", static_cast<double>(nodes_), 1, 64);
    check_bench_range("--max-nodes", static_cast<double>(max_nodes_), 1, 128);
    check_bench_range("--seconds", seconds_, 1, 600);
    const nlohmann::ordered_json result{{"thresholds", by_threshold()}, {"sizes", by_size()}};
    if (json_) {
      fmt::print("{}\n", result.dump());
      return 0;
    }
    print_rows(result["thresholds"]);
    fmt::print("\n");
    print_rows(result["sizes"]);
    return 0;
  }

 private:
  nlohmann::ordered_json by_threshold() const {
    nlohmann::ordered_json rows;
    for (const bool by_weight : {false, true}) {
      for (const int threshold : {1, 5, 10, 20, 30, 40, 50, 60, 70, 80, 90, 95, 100}) {
        sim::Cluster cluster(seed_);
        start_tuned(cluster, static_cast<int>(nodes_), by_weight, threshold);
        rows.push_back({{"method", by_weight ? "weight" : "depth"}, {"threshold", threshold}});
        rows.back().update(steady_figures(cluster, from_seconds(seconds_)));
      }
    }
    return rows;
  }

  nlohmann::ordered_json by_size() const {
    nlohmann::ordered_json rows;
    for (int nodes = 1; nodes <= max_nodes_; nodes *= 2) {
      sim::Cluster steady(seed_);
      sim::Cluster burst(seed_);
      for (sim::Cluster* cluster : {&steady, &burst}) start_tuned(*cluster, nodes, false, 10);
      rows.push_back({{"nodes", nodes}, {"burst_efficiency", burst_efficiency(burst, nodes)}});
      rows.back().update(steady_figures(steady, from_seconds(seconds_)));
    }
    return rows;
  }

  static void print_rows(const nlohmann::ordered_json& rows) {
    for (const auto& column : rows.front().items()) fmt::print("{:>18}", column.key());
    for (const auto& row : rows) {
      fmt::print("\n");
      for (const auto& cell : row) {
        fmt::print("{:>18}", cell.is_number_float() ? fmt::format("{:.2f}", cell.get<double>())
                             : cell.is_string()     ? cell.get<std::string>()
                                                    : cell.dump());
      }
    }
    fmt::print("\n");
  }

  std::int64_t nodes_ = 8;
  std::int64_t max_nodes_ = 64;
  double seconds_ = 60;
  std::int64_t seed_ = 1;
  bool json_ = false;
};

const Registered<BenchTuning> bench_tuning(
    "bench tuning", "Simulate waiting time and moves against the threshold and the cluster's size");

}  // namespace
}  // namespace covey::tool
