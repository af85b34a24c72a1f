#include "simulated/sweep.h"

#include "scenario.h"
#include "stack/registry.h"

namespace covey::sim {

TEST_CASE("random sizes, stacks and faults keep every promise") {
  for (std::uint64_t seed = 1; seed <= 300; ++seed) {
    INFO("replay: covey simulate --seed ", seed, " --seeds 1 --trace");
    REQUIRE(run_seed(all_layers(), seed).failure == "");
  }
}

TEST_CASE("one seed replays to the same trace, and another does not") {
  const auto run = [](std::uint64_t seed) {
    std::string trace;
    const SeedOptions options{.trace = [&](std::string_view line) { trace.append(line); }};
    const std::uint64_t digest = run_seed(all_layers(), seed, options).trace_digest;
    return std::pair(digest, trace);
  };
  CHECK(run(7) == run(7));
  CHECK(run(7).first != run(8).first);
  CHECK(run(7).second.size() > 200);
}

namespace {

/// Sits on top and mishandles every tenth batch.
class Saboteur final : public Protocol {
 public:
  Saboteur(Environment& environment, int copies) : Protocol(environment), copies_(copies) {}

  void handle_up(Batch&& batch) override {
    const int copies = ++seen_ % 10 == 0 ? copies_ : 1;
    for (int i = 0; i < copies; ++i) env().pass_up(Batch(batch));
  }

 private:
  int copies_;
  int seen_ = 0;
};

std::string sabotage(int copies) {
  Registry registry = all_layers();
  registry.add({.name = "SABOTEUR", .create = [=](Environment& environment, const Attributes&) {
                  return std::make_unique<Saboteur>(environment, copies);
                }});
  return run_seed(registry, 1, {.stack = "UDP:PING:FRAG:SABOTEUR", .members = 5}).failure;
}

}  // namespace

TEST_CASE("the sweep catches a layer that repeats or loses messages") {
  CHECK(sabotage(1) == "");
  CHECK(sabotage(2).find("twice or out of order") != std::string::npos);
  CHECK(sabotage(0) != "");
}

}  // namespace covey::sim
