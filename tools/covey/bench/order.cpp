#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "bench/nodes.h"
#include "bench/numbers.h"
#include "command.h"

namespace covey::tool {
namespace {

class TurnsBenchmark : public Command {
 public:
  std::vector<Option> options() override {
    return {{"--store", &store_,
             "A scratch store, which keeps the instances; by default temporary SQLite files"},
            {"--instances", &instances_, "For each run"},
            {"--keys", &keys_, "How many order keys they have between them"},
            {"--rounds", &rounds_, "How often the three runs take turns; each figure is a median"},
            {"--json", &json_, "Print JSON"}};
  }

  int run() override {
    check_bench_range("--instances", static_cast<double>(instances_), 10, 1e7);
    check_bench_range("--keys", static_cast<double>(keys_), 1, 1e7);
    check_bench_range("--rounds", static_cast<double>(rounds_), 1, 100);
    ScratchStores folder;
    std::map<std::string, std::vector<double>> rates;
    for (std::int64_t round = 0; round < rounds_; ++round) {
      for (const char* kind : {"plain", "ordered", "limited"})
        rates[kind].push_back(per_second(kind, store_.empty() ? folder.new_store() : store_));
    }
    for (auto& [kind, all] : rates) std::ranges::sort(all);
    nlohmann::ordered_json figures;
    for (const std::string kind : {"plain", "ordered", "limited"}) {
      const double rate = rates[kind][rounds_ / 2];
      const double percent = 100 * rate / rates["plain"][rounds_ / 2];
      figures[kind + "_per_second"] = rate;
      figures[kind + "_percent"] = percent;
      if (!json_)
        fmt::print("{:>10.0f}  {} one-step no-op processes a second, {:.0f}% of the plain rate\n",
                   rate, kind, percent);
    }
    if (json_) fmt::print("{}\n", figures.dump());
    return 0;
  }

 private:
  /// From the first submission to the last commit, on a new node.
  double per_second(const std::string& kind, const std::string& store) const {
    NodeOptions options = bench_node_options(store, store::random_identity().substr(0, 8), 1);
    options.settings.insert({{"MaxThreads", "4"},
                             {"QueueDepth.4", "100000000"},
                             {"process.bench-turns.steps", "nothing"}});
    if (kind == "limited")
      options.settings.insert(
          {{"step.nothing.concurrency", "1000000"}, {"step.nothing.rate", "100000000/s"}});
    options.extensions.services["nothing"] = [](const StepContext& step) { return step.document; };
    Node node(std::move(options));
    node.start();
    const TimePoint began = Clock::now();
    const Bytes document(std::string(100, 'x'));
    for (std::int64_t next = 0; next < instances_;) {
      std::vector<Submission> batch(std::min<std::int64_t>(instances_ - next, 1000),
                                    {"bench-turns", document});
      for (Submission& each : batch) {
        if (kind == "ordered") each.order_key = fmt::format("key{}", next % keys_);
        ++next;
      }
      node.submit(std::move(batch));
    }
    await_condition([&] {
      return std::cmp_equal(node.controls().counters().at("bench-turns").completed, instances_);
    });
    return static_cast<double>(instances_) / in_seconds(Clock::now() - began);
  }

  std::string store_;
  std::int64_t instances_ = 100'000;
  std::int64_t keys_ = 10'000;
  std::int64_t rounds_ = 3;
  bool json_ = false;
};

const Registered<TurnsBenchmark> bench_turns("bench order",
                                             "Measure what order keys and limits cost");

}  // namespace
}  // namespace covey::tool
