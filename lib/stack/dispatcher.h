#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <variant>
#include <vector>

#include "covey/protocol.h"

namespace covey {

/// Calls the layers of a stack so that none is re-entered and no call to a layer overtakes
/// another. A call goes straight through when it can, and otherwise waits until the outermost call
/// has returned.
class Dispatcher {
 public:
  enum class Direction { up, down };

  /// Layers are numbered in the order added.
  void add(Protocol& layer) { layers_.push_back({&layer}); }

  void pass(std::size_t layer, Direction direction, Batch&& batch);
  void pass(std::size_t layer, Direction direction, Event&& event);
  void enter(std::size_t layer, std::function<void()>&& action);

 private:
  using Action = std::function<void()>;
  struct Layer {
    Protocol* protocol;
    bool busy = false;
    std::size_t waiting = 0;
  };
  struct Call {
    std::size_t layer;
    Direction direction;
    std::variant<Batch, Event, Action> argument;
  };

  template <typename Argument>
  void dispatch(std::size_t layer, Direction direction, Argument& argument);
  template <typename Argument>
  void call(std::size_t layer, Direction direction, Argument& argument);

  std::vector<Layer> layers_;
  std::deque<Call> waiting_;
  bool running_ = false;
};

}  // namespace covey
