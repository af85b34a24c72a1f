#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "bench/nodes.h"
#include "bench/numbers.h"
#include "command.h"

namespace covey::tool {
namespace {

constexpr store::WallTime bench_day_ms = 86'400'000;

/// A week of work, of which the last hundredth still waits. One in 5,000 has halted.
store::Submission searched_instance(std::int64_t number, std::int64_t count, store::WallTime now) {
  const store::State state = number % 5000 == 7           ? store::State::halted
                             : number >= count / 100 * 99 ? store::State::waiting
                                                          : store::State::completed;
  return {{.id = number + 1,
           .process = number % 10'000 == 3 ? "rare" : fmt::format("process{}", number % 5),
           .key = fmt::format("key{}", number),
           .label = fmt::format("order-{}.edi", number),
           .state = state,
           .owner = fmt::format("node{}", number % 3),
           .submitted = now - 7 * bench_day_ms + 7 * bench_day_ms * number / count,
           .attributes = {{"order", std::to_string(number)},
                          {"partner", fmt::format("p{}", number % 20)}}}};
}

std::vector<std::pair<std::string, store::Filter>> timed_searches(std::int64_t count,
                                                                  store::WallTime now) {
  const std::string old = std::to_string(count / 9);
  const store::WallTime yesterday = now - 2 * bench_day_ms;
  return {{"everything", {}},
          {"attribute_of_one", {.attributes = {{"order", old}}}},
          {"attribute_of_many", {.attributes = {{"partner", "p7"}}}},
          {"attribute_and_state",
           {.states = {store::State::halted}, .attributes = {{"partner", "p7"}}}},
          {"key", {.key = "key" + old}},
          {"label", {.label = "order-" + old + ".edi"}},
          {"label_by_start", {.label = "order-" + old.substr(0, 3) + "*"}},
          {"label_by_middle", {.label = "*" + old + "*"}},
          {"halted", {.states = {store::State::halted}}},
          {"waiting", {.states = store::active_states()}},
          {"rare_process", {.process = "rare"}},
          {"process_and_state", {.states = {store::State::completed}, .process = "process2"}},
          {"one_hour", {.submitted_before = yesterday + 3'600'000, .submitted_since = yesterday}},
          {"one_day", {.submitted_before = yesterday + bench_day_ms, .submitted_since = yesterday}},
          {"one_day_and_attribute",
           {.attributes = {{"partner", "p7"}},
            .submitted_before = yesterday + bench_day_ms,
            .submitted_since = yesterday}}};
}

class SearchBenchmark : public Command {
 public:
  std::vector<Option> options() override {
    return {
        {"--store", &store_,
         "An empty scratch store, which keeps the instances; by default a temporary SQLite file"},
        {"--instances", &instances_, "How many to search among"},
        {"--json", &json_, "Print JSON"}};
  }

  int run() override {
    check_bench_range("--instances", static_cast<double>(instances_), 100, 1e8);
    ScratchStores folder;
    store::Store store({.url = store_.empty() ? folder.new_store() : store_});
    if (store.count({}, 1) > 0) throw ConfigError("--store must have no instances");
    const store::WallTime now = store::wall_time();
    for (std::int64_t next = 0; next < instances_;) {
      store::Transaction transaction;
      for (; next < instances_ && transaction.submissions.size() < 4000; ++next)
        transaction.submissions.push_back(searched_instance(next, instances_, now));
      store.commit(transaction);
    }
    nlohmann::ordered_json figures;
    if (!json_)
      fmt::print("{:>8}  {:>6}  the newest 50 and their total, median of five\n", "ms", "total");
    for (const auto& [name, filter] : timed_searches(instances_, now)) {
      const auto [milliseconds, total] = measure(store, filter);
      figures[name] = {{"milliseconds", milliseconds}, {"total", total}};
      if (!json_) fmt::print("{:>8.1f}  {:>6}  {}\n", milliseconds, total, name);
    }
    if (json_) fmt::print("{}\n", figures.dump());
    return 0;
  }

 private:
  /// Makes the store's calls of `GET /api/v1/instances?total=true`.
  static std::pair<double, std::int64_t> measure(store::Store& store, const store::Filter& filter) {
    std::array<double, 5> times{};
    std::int64_t total = 0;
    for (double& time : times) {
      const TimePoint began = Clock::now();
      total = std::ssize(store.list(filter, {.limit = 50, .newest_first = true}));
      if (total == 50) total = store.count(filter, 10'001);
      time = 1000 * in_seconds(Clock::now() - began);
    }
    std::ranges::sort(times);
    return {times[times.size() / 2], total};
  }

  std::string store_;
  std::int64_t instances_ = 1'000'000;
  bool json_ = false;
};

const Registered<SearchBenchmark> bench_search("bench search",
                                               "Measure searches among many instances");

}  // namespace
}  // namespace covey::tool
