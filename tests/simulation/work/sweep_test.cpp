#include "simulated_work/sweep.h"

#include <doctest/doctest.h>

#include "support/seeds.h"

namespace covey::test {

TEST_CASE("under random faults, nodes keep every promise about instances and jobs") {
  for (std::uint64_t seed = 1; seed <= seed_count(100); ++seed) {
    CAPTURE(seed);
    CHECK(sim::run_work_seed(seed).failure == "");
  }
}

TEST_CASE("a memory store that drains while its peers come and go loses nothing in silence") {
  for (const std::uint64_t seed : {1003, 1217, 2465, 2494, 2878}) {
    CAPTURE(seed);
    CHECK(sim::run_work_seed(seed).failure == "");
  }
}

TEST_CASE("a seed of the work layer gives the same run every time") {
  for (std::uint64_t seed = 1; seed <= 5; ++seed) {
    CHECK(sim::run_work_seed(seed).trace_digest == sim::run_work_seed(seed).trace_digest);
  }
  CHECK(sim::run_work_seed(1).trace_digest != sim::run_work_seed(2).trace_digest);
}

}  // namespace covey::test
