#include "process/move.h"

#include <fmt/core.h>

#include <algorithm>

#include "config/text.h"
#include "covey/error.h"

namespace covey::process {

Position moved_position(const store::Instance& row, const Graph* from, const Graph& to,
                        const std::string& at) {
  if (row.state == store::State::completed) return {static_cast<int>(to.nodes.size())};
  const auto refuse = [&](const std::string& reason) {
    return ConfigError(fmt::format("instance {} cannot be moved: {}", row.id, reason));
  };
  constexpr const char* advice = "; name the step at which it is to go on";
  std::string name = at;
  const Position position = decode_position(row.position);
  Position moved;
  if (name.empty()) {
    const std::string misfit =
        from != nullptr ? from->misfit(position) : "its version is not known";
    if (!misfit.empty()) throw refuse(misfit + advice);
    // An instance that has not begun goes to the other version's beginning.
    if (row.position.empty() && row.state <= store::State::waiting && row.attempts == 0) return {};
    name = from->nodes[own_step(position)].title();
    moved = {.failures = position.failures, .in_fault = position.in_fault};
  }
  if (!position.branches.empty() || !position.callers.empty())
    throw refuse("it is in parallel branches, or in an inline sub-process");
  moved.visit = position.visit;
  moved.has_only_copy = position.has_only_copy;
  const auto count = std::ranges::count(to.nodes, name, &Graph::Node::title);
  if (count != 1) {
    throw refuse(fmt::format("that version has {} named {}{}",
                             count == 0 ? "no step" : "several steps", config::excerpt(name),
                             at.empty() ? advice : ""));
  }
  const auto node = std::ranges::find(to.nodes, name, &Graph::Node::title);
  if (position.wait.stage != 0 || position.wait.holds()) {
    if (from == nullptr || from->nodes.at(position.step).step != node->step)
      throw refuse("it is in the middle of a wait, and that step has another participant");
    moved.wait = position.wait;
  }
  if (node->in_branch) throw refuse("in that version, its step is inside parallel branches");
  if (moved.in_fault && node->on_fault && node->on_fault->step.empty())
    throw refuse(std::string("its on-fault step is next, and that version has none") + advice);
  moved.step = static_cast<int>(node - to.nodes.begin());
  return moved;
}

}  // namespace covey::process
