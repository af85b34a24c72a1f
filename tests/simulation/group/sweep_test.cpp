#include "simulated/sweep.h"

#include "scenario.h"
#include "stack/registry.h"

namespace covey::sim {

TEST_CASE("random sizes, stacks and faults keep every promise") {
  for (std::uint64_t seed = 1; seed <= test::seed_count(300); ++seed) {
    INFO("replay: covey simulate --seed ", seed, " --seeds 1 --trace");
    REQUIRE(run_seed(all_layers(), seed).failure == "");
  }
}

TEST_CASE("SEQUENCER leaves no gap between members that a merge finds in each other's views") {
  for (const std::uint64_t seed : {4141, 42062}) CHECK(run_seed(all_layers(), seed).failure == "");
}

TEST_CASE("a second contest in one view does not take the first one's loser for a winner") {
  CHECK(run_seed(all_layers(), 81651).failure == "");
}

TEST_CASE("a multicast after a merged view is not ordered by the subgroup's old sequencer") {
  CHECK(run_seed(all_layers(), 88830).failure == "");
}

TEST_CASE("members whose orders have diverged without a merge settle on one state") {
  CHECK(run_seed(all_layers(), 86580).failure == "");
}

TEST_CASE("a joiner that two groups admit misses no multicast of the one that keeps it") {
  CHECK(run_seed(all_layers(), 30804).failure == "");
}

TEST_CASE("a late heartbeat does not get a member removed that has caught up with the view") {
  CHECK(run_seed(all_layers(), 49229).failure == "");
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

TEST_CASE("a stack that was written for real hosts runs on the simulated ones") {
  for (const char* stack : {"tcp", "wan", "TCP:DNS_PING(dns_query=covey.invalid)",
                            "TCP(bind_port=7900):TCPPING(initial_hosts=a.invalid[7900])"}) {
    INFO(stack);
    const SeedResult result = run_seed(all_layers(), 2, {.stack = stack, .members = 3});
    CHECK(result.failure == "");
    CHECK(result.notes.size() == 1);
  }
}

TEST_CASE("the sweep's deadlines follow a stack's own timing") {
  const SeedOptions options{.stack = "UDP:PING:GMS(join_timeout=90s)", .members = 2};
  CHECK(run_seed(all_layers(), 1, options).failure == "");
}

TEST_CASE("the sweep does not blame SEQUENCER for late multicasts, or for another group's") {
  for (const std::uint64_t seed : {8, 17, 799, 3387}) {
    CHECK(run_seed(all_layers(), seed, {.stack = "UDP:PING:SEQUENCER"}).failure == "");
  }
}

TEST_CASE("a multicast that only a deposed sequencer ordered is delivered after two merges") {
  CHECK(run_seed(all_layers(), 3396).failure == "");
}

TEST_CASE(
    "a contest's probe is answered by a member that was alone for a moment before the merge") {
  CHECK(run_seed(all_layers(), 25921).failure == "");
}

TEST_CASE("entries that were ordered in a view which a member never held leave no gap") {
  for (const std::uint64_t seed : {34163, 61033}) CHECK(run_seed(all_layers(), seed).failure == "");
}

TEST_CASE("a dead member is removed, although it was heard in another view after its verdict") {
  CHECK(run_seed(all_layers(), 18216).failure == "");
}

TEST_CASE("a joiner's state gets a late multicast of an epoch from before it joined") {
  CHECK(run_seed(all_layers(), 68386).failure == "");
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
