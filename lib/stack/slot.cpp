#include "stack/slot.h"

#include <fmt/core.h>

#include <algorithm>

#include "stack/headers.h"

namespace covey {

Slot::Slot(StackState& stack, std::string name)
    : stack_(stack), index_(stack.slots.size()), name_(std::move(name)), tag_(tag_of(name_)) {}

void Slot::hold(std::unique_ptr<Protocol> layer) {
  layer_ = std::move(layer);
  stack_.dispatcher.add(*layer_);
}

void Slot::set_wire(const WireInfo& wire) {
  stack_.wire = wire;
  stack_.self.endpoint = wire.advertised;
}

std::size_t Slot::max_payload() const {
  std::size_t room = stack_.wire.max_frame;
  for (std::size_t below = 0; below < index_; ++below) {
    room -= std::min(room, stack_.slots[below]->layer().overhead());
  }
  return room;
}

void Slot::pass_up(Batch&& batch) {
  stack_.dispatcher.pass(index_ + 1, Dispatcher::Direction::up, std::move(batch));
}

void Slot::pass_down(Batch&& batch) {
  batch.origin = stack_.self.id;
  stack_.dispatcher.pass(index_ - 1, Dispatcher::Direction::down, std::move(batch));
}

void Slot::pass_up(Event&& event) {
  stack_.dispatcher.pass(index_ + 1, Dispatcher::Direction::up, std::move(event));
}

void Slot::pass_down(Event&& event) {
  stack_.dispatcher.pass(index_ - 1, Dispatcher::Direction::down, std::move(event));
}

void Slot::enter(std::function<void()> action) {
  stack_.dispatcher.enter(index_, std::move(action));
}

std::function<void()> Slot::guarded(std::function<void()> action) {
  return [alive = std::weak_ptr(alive_), action = std::move(action)]() mutable {
    if (const auto slot = alive.lock()) (*slot)->enter(std::move(action));
  };
}

TimerId Slot::start_timer(Duration delay, std::function<void()> action) {
  return stack_.host.start_timer(delay, guarded(std::move(action)));
}

void Slot::resolve(const HostPort& host, std::function<void(std::vector<Endpoint>)> done) {
  stack_.host.resolve(
      host, [alive = std::weak_ptr(alive_), done = std::move(done)](std::vector<Endpoint> found) {
        if (const auto slot = alive.lock()) (*slot)->enter([done, found] { done(found); });
      });
}

void Slot::run_off_loop(std::function<void()> job, std::function<void()> done) {
  stack_.host.run_off_loop(std::move(job), guarded(std::move(done)));
}

void Slot::log(LogLevel level, std::string_view text) {
  if (stack_.log) stack_.log(level, fmt::format("{}: {}", name_, text));
}

std::uint64_t& Slot::counter(std::string_view name) {
  return stack_.counters[fmt::format("{}.{}", name_, name)];
}

std::uint64_t& Slot::gauge(std::string_view name) {
  stack_.gauges.insert(fmt::format("{}.{}", name_, name));
  return counter(name);
}

void Slot::advertise(const std::string& key, std::string value) {
  stack_.self.advertised[key] = std::move(value);
}

}  // namespace covey
