#include "nodes.h"

namespace covey::test {

TEST_CASE_FIXTURE(Nodes, "with memory stores, a peer runs a document larger than any message") {
  keys["process.far.steps"] = "mark";
  keys["step.mark.mandatoryNode"] = "b";
  Node& home = start("a");
  start("b");
  await_cluster();
  const std::string document(std::size_t{70} << 20, 'x');
  const bool whole = result_of(home, home.submit("far", document)) == document + " b";
  CHECK(whole);
}

}  // namespace covey::test
