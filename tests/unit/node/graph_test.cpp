#include "process/graph.h"

#include <doctest/doctest.h>

#include "covey/error.h"
#include "process/move.h"

namespace covey::process {
namespace {

Graph list_of(const std::vector<std::string>& steps) {
  Graph graph;
  for (const std::string& step : steps)
    graph.nodes.push_back({step, static_cast<int>(graph.nodes.size()) + 1});
  return graph;
}

TEST_CASE("an instance of store version 1 fits only a list that leads to its place") {
  const Position halted{.step = 1, .ran = {"a", "gate", "undo"}, .last_failed = true};
  CHECK(list_of({"a", "gate", "pay"}).misfit(halted).empty());
  CHECK(list_of({"a", "gate", "ship", "pay"}).misfit(halted).empty());
  CHECK_FALSE(list_of({"credit", "a", "gate", "pay"}).misfit(halted).empty());
  CHECK_FALSE(list_of({"credit", "gate", "a", "pay"}).misfit(halted).empty());
  CHECK_FALSE(list_of({"a", "credit", "gate", "pay"}).misfit(halted).empty());
  CHECK_FALSE(list_of({"a"}).misfit(halted).empty());
}

TEST_CASE("a move does not run a step again that has failed for good") {
  const store::Instance row{.position = encode({.step = 0, .in_fault = true})};
  const Graph from = list_of({"gate"});
  Graph to = list_of({"credit", "gate"});
  to.nodes[1].on_fault = {"undo"};
  const Position moved = moved_position(row, &from, to, "");
  CHECK(moved.step == 1);
  CHECK(moved.in_fault);
  to.nodes[1].on_fault = Graph::OnFault{};
  CHECK_THROWS_AS(moved_position(row, &from, to, ""), ConfigError);
  CHECK_FALSE(moved_position(row, &from, to, "gate").in_fault);
}

}  // namespace
}  // namespace covey::process
