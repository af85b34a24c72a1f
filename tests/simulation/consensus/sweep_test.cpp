#include "simulated/raft/sweep.h"

#include "support/seeds.h"
#include "voters.h"

namespace covey::sim {

TEST_CASE("consensus keeps its invariants through random faults") {
  const Registry registry = builtin_registry();
  for (std::uint64_t seed = 1; seed <= test::seed_count(300); ++seed) {
    INFO("covey simulate --raft --seeds 1 --trace --seed ", seed);
    CHECK(run_raft_seed(registry, seed).failure == "");
  }
}

TEST_CASE("a seed of consensus gives one trace") {
  const Registry registry = builtin_registry();
  CHECK(run_raft_seed(registry, 7).trace_digest == run_raft_seed(registry, 7).trace_digest);
  CHECK(run_raft_seed(registry, 7).trace_digest != run_raft_seed(registry, 8).trace_digest);
}

}  // namespace covey::sim
