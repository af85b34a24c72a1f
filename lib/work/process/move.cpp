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
  if (name.empty()) {
    const Position position = decode_position(row.position);
    const std::string misfit =
        from != nullptr ? from->misfit(position) : "its version is not known";
    if (!misfit.empty()) throw refuse(misfit + advice);
    // An instance that has not begun goes to the other version's beginning.
    if (row.position.empty() && row.state == store::State::waiting && row.attempts == 0) return {};
    name = from->nodes[position.step].step;
  }
  const auto count = std::ranges::count(to.nodes, name, &Graph::Node::step);
  if (count != 1) {
    throw refuse(fmt::format("that version has {} named {}{}",
                             count == 0 ? "no step" : "several steps", config::excerpt(name),
                             at.empty() ? advice : ""));
  }
  return {
      static_cast<int>(std::ranges::find(to.nodes, name, &Graph::Node::step) - to.nodes.begin())};
}

}  // namespace covey::process
