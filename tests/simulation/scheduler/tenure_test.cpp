#include "scene.h"

namespace covey::test {

TEST_CASE_FIXTURE(Scene, "a killed node's late renewal does not lock its successor out") {
  start(1);
  kill((*this)["n1"]);
  const sim::Node& successor = add("n1");
  time.run_for(100ms);
  REQUIRE(logged("n1", "waiting for the lease") == 1);
  REQUIRE(stores.front().renew(stores.front().leases().at(0).fence()));
  CHECK(run_until([&] { return successor.joined(); }, 20s));
  CHECK(successor.core.failure() == "");
}

}  // namespace covey::test
