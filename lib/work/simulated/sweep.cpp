#include "simulated_work/sweep.h"

#include <fmt/core.h>

#include <optional>

#include "simulated_work/promises.h"

namespace covey::sim {
namespace {

using namespace std::chrono_literals;

constexpr int work_rounds = 30;
constexpr Duration settling_limit = 5min;

/// One seed's run.
class WorkRun {
 public:
  WorkRun(std::uint64_t seed, const SeedOptions& options)
      : cluster_(seed),
        workload_(cluster_, cluster_.time.chance(0.7)),
        placement_(cluster_),
        turns_(cluster_),
        promises_(cluster_, workload_, placement_, turns_),
        node_count_(
            static_cast<int>(options.members != 0 ? options.members : 1 + cluster_.time.below(4))) {
    cluster_.time.set_trace_sink(options.trace);
  }

  SeedResult run() {
    try {
      work();
      finish();
    } catch (const std::exception& error) {
      promises_.fail(error.what());
    }
    return {promises_.failure(), cluster_.time.trace_digest()};
  }

 private:
  void work() {
    Timeline& time = cluster_.time;
    time.note(fmt::format("{} nodes on {}, with the agent's queue '{}'", node_count_,
                          cluster_.settings.store_outlives_node ? "one store" : "memory stores",
                          cluster_.agents.front().queue));
    cluster_.start(node_count_);
    // A run without faults must keep stricter promises.
    if (time.chance(0.9)) faults_.emplace(cluster_);
    for (int round = 0; round < work_rounds; ++round) {
      workload_.act();
      time.run_for(time.up_to(time.chance(0.5) ? 3 * cluster_.store_delay : 400ms));
      if (!faults_) continue;
      if (time.chance(0.3)) faults_->inject();
      faults_->replace_drained();
    }
  }

  void finish() {
    if (faults_) faults_->heal();
    const auto faults_ended = [this] {
      if (faults_) faults_->replace_drained();
      return !faults_ || !faults_->active();
    };
    if (!cluster_.run_until(faults_ended, settling_limit)) {
      return promises_.fail("a node did not finish its drain");
    }
    placement_.revive_pins();
    if (!settle()) return;
    if (!cluster_.run_until([this] { return workload_.trigger(*cluster_.joined().front()); }, 5s)) {
      return promises_.fail("the agent could not be triggered");
    }
    if (settle()) promises_.check_end(faults_ ? &*faults_ : nullptr);
  }

  /// Waits until all has been at rest for longer than a node takes to read the agent's state.
  bool settle() {
    TimePoint busy = cluster_.time.now();
    const auto at_rest = [&] {
      if (!workload_.resume_all() || !promises_.unsettled().empty()) busy = cluster_.time.now();
      return cluster_.time.now() - busy > 500ms;
    };
    if (cluster_.run_until(at_rest, settling_limit)) return true;
    promises_.fail("long after the last fault, " + promises_.unsettled());
    return false;
  }

  Cluster cluster_;
  Workload workload_;
  WorkPlacement placement_;
  WorkTurns turns_;
  WorkPromises promises_;
  const int node_count_;
  std::optional<WorkFaults> faults_;
};

}  // namespace

SeedResult run_work_seed(std::uint64_t seed, const SeedOptions& options) {
  return WorkRun(seed, options).run();
}

}  // namespace covey::sim
