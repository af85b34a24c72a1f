#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <random>
#include <thread>

#include "bench/nodes.h"
#include "bench/numbers.h"
#include "command.h"

namespace covey::tool {
namespace {

constexpr Duration bench_settle = std::chrono::seconds(1);
constexpr int most_gap_ms = 100;

class IntakeBenchmark : public Command {
 public:
  std::vector<Option> options() override {
    return {{"--store", &store_, "A scratch store; by default a temporary SQLite file"},
            {"--nodes", &nodes_, "How many watch the folder"},
            {"--singles", &singles_, "How many files arrive one by one"},
            {"--files", &files_, "How many then arrive at once"},
            {"--json", &json_, "Print JSON"}};
  }

  int run() override {
    check_bench_range("--nodes", static_cast<double>(nodes_), 1, 16);
    check_bench_range("--singles", static_cast<double>(singles_), 1, 1e5);
    check_bench_range("--files", static_cast<double>(files_), 1, 1e7);
    ScratchStores scratch;
    const std::string own_store = scratch.new_store();
    inbox_ = own_store.substr(own_store.find(':') + 1) + "-inbox";
    std::filesystem::create_directory(inbox_);
    const std::string run = store::random_identity().substr(0, 8);
    name_ = "bench-" + run;
    std::vector<std::unique_ptr<Node>> nodes;
    for (int number = 1; number <= nodes_; ++number) {
      NodeOptions options = bench_node_options(store_.empty() ? own_store : store_, run, number);
      options.extensions.services["pass"] = [](const StepContext& step) { return step.document; };
      options.settings["process." + name_ + ".steps"] = "pass";
      options.settings["intake." + name_ + ".folder"] = inbox_;
      options.settings["intake." + name_ + ".process"] = name_;
      nodes.emplace_back(std::make_unique<Node>(std::move(options)))->start();
    }
    await_active_nodes(*nodes.front(), static_cast<int>(nodes_));
    measure_delays(*nodes.front());
    measure_rate(*nodes.front());
    if (json_) fmt::print("{}\n", figures_.dump());
    return 0;
  }

 private:
  void drop(const std::string& name) const {
    std::ofstream file(inbox_ / name);
    if (!(file << std::string(1000, 'x') << std::flush)) throw Error("cannot write a file");
  }

  void await_taken(Node& node, std::int64_t count) const {
    await_condition([&] {
      const std::vector<IntakeStatus> all = node.intakes().status();
      const auto own = std::ranges::find(all, name_, &IntakeStatus::id);
      return own != all.end() && own->taken >= count;
    });
  }

  /// A delay lasts from the end of a file's time to settle until its instance is stored.
  void measure_delays(Node& node) {
    std::map<std::string, store::WallTime> written;
    std::minstd_rand random(std::random_device{}());
    for (std::int64_t number = 0; number < singles_; ++number) {
      std::this_thread::sleep_for(std::chrono::milliseconds(random() % most_gap_ms));
      const std::string name = fmt::format("single-{}", number);
      drop(name);
      written[name] = store::wall_time();
    }
    await_taken(node, singles_);
    std::vector<double> delays;
    InstanceFilter filter;
    filter.process = name_;
    for (InstancePage page; std::ssize(delays) < singles_;) {
      const std::vector<Instance> rows = node.list(filter, page);
      if (rows.empty()) throw Error("a file has been taken, but has no instance");
      for (const Instance& row : rows) {
        const WallTime complete{WallTime::duration(written.at(row.label))};
        delays.push_back(in_seconds(row.submitted - complete - bench_settle));
      }
      page.after = rows.back().id;
    }
    std::ranges::sort(delays);
    show("median_delay_ms", "ms from a file being complete to its instance, at the median",
         1000 * delays[delays.size() / 2]);
    show("longest_delay_ms", "ms at most", 1000 * delays.back());
  }

  void measure_rate(Node& node) {
    node.controls().pause(PauseKind::intake, name_);
    for (std::int64_t number = 0; number < files_; ++number) drop(fmt::format("many-{}", number));
    std::this_thread::sleep_for(2 * bench_settle);
    const TimePoint began = Clock::now();
    node.controls().resume(PauseKind::intake, name_);
    await_taken(node, singles_ + files_);
    show("files_per_second", fmt::format("files of 1 kB a second, when {} wait at once", files_),
         static_cast<double>(files_) / in_seconds(Clock::now() - began));
  }

  void show(const std::string& key, const std::string& meaning, double value) {
    figures_[key] = value;
    if (!json_) fmt::print("{:>10.0f}  {}\n", value, meaning);
    std::fflush(stdout);
  }

  std::string store_;
  std::int64_t nodes_ = 1;
  std::int64_t singles_ = 100;
  std::int64_t files_ = 10'000;
  bool json_ = false;
  std::filesystem::path inbox_;
  std::string name_;  ///< Of the intake and its process.
  nlohmann::ordered_json figures_;
};

const Registered<IntakeBenchmark> bench_intake(
    "bench intake", "Measure how soon and how fast files become instances");

}  // namespace
}  // namespace covey::tool
