#include "stack/dispatcher.h"

#include <utility>

namespace covey {
namespace {

void invoke_layer(Protocol& layer, Dispatcher::Direction direction, Batch& batch) {
  if (direction == Dispatcher::Direction::up) return layer.handle_up(std::move(batch));
  layer.handle_down(std::move(batch));
}

void invoke_layer(Protocol& layer, Dispatcher::Direction direction, Event& event) {
  if (direction == Dispatcher::Direction::up) return layer.notify_up(std::move(event));
  layer.notify_down(std::move(event));
}

void invoke_layer(Protocol& /*layer*/, Dispatcher::Direction /*direction*/,
                  std::function<void()>& action) {
  action();
}

}  // namespace

template <typename Argument>
void Dispatcher::call(std::size_t layer, Direction direction, Argument& argument) {
  layers_[layer].busy = true;
  invoke_layer(*layers_[layer].protocol, direction, argument);
  layers_[layer].busy = false;
}

template <typename Argument>
void Dispatcher::dispatch(std::size_t layer, Direction direction, Argument& argument) {
  if (layers_[layer].busy || layers_[layer].waiting > 0) {
    ++layers_[layer].waiting;
    waiting_.push_back({layer, direction, std::move(argument)});
    return;
  }
  const bool outermost = !std::exchange(running_, true);
  call(layer, direction, argument);
  if (!outermost) return;
  while (!waiting_.empty()) {
    Call& next = waiting_.front();  // Adding to a deque moves no element.
    --layers_[next.layer].waiting;
    std::visit([&](auto& held) { call(next.layer, next.direction, held); }, next.argument);
    waiting_.pop_front();
  }
  running_ = false;
}

void Dispatcher::pass(std::size_t layer, Direction direction, Batch&& batch) {
  dispatch(layer, direction, batch);
}

void Dispatcher::pass(std::size_t layer, Direction direction, Event&& event) {
  dispatch(layer, direction, event);
}

void Dispatcher::enter(std::size_t layer, std::function<void()>&& action) {
  dispatch(layer, Direction::up, action);
}

}  // namespace covey
