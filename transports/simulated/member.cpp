#include "simulated/member.h"

#include <fmt/core.h>

#include <algorithm>

namespace covey::sim {

SimulatedMember::SimulatedMember(Network& network, Promises& promises, Machine machine,
                                 ResolvedStack stack, StackIdentity identity)
    : timeline_(network.timeline()),
      promises_(promises),
      machine_(machine),
      self_{.name = identity.name},
      host_(std::make_unique<SimulatedHost>(network, machine)) {
  identity.log = [this](LogLevel level, std::string_view text) { log(level, text); };
  stack_ = std::make_unique<Stack>(*host_, std::move(stack), std::move(identity),
                                   static_cast<Application&>(*this));
  self_ = stack_->self();
  log(LogLevel::info, "starts");
  stack_->send(Connect{});
}

void SimulatedMember::log(LogLevel level, std::string_view text) {
  timeline_.note(fmt::format("{} {}", self_.name, text));
  if (level >= LogLevel::warning) warnings_.emplace_back(text);
  if (level == LogLevel::error) promises_.report(fmt::format("{} logged: {}", self_.name, text));
}

std::size_t SimulatedMember::warnings(std::string_view words) const {
  return std::ranges::count_if(
      warnings_, [&](const std::string& text) { return text.find(words) != std::string::npos; });
}

const View& SimulatedMember::view() const {
  static const View none;
  return views_.empty() ? none : *views_.back();
}

void SimulatedMember::soon(std::function<void()> action) {
  if (running()) host_->start_timer({}, std::move(action));
}

void SimulatedMember::send(MemberId destination, std::size_t size, std::size_t count) {
  if (!running() || leaving_) return;
  outbox_[destination].push_back({size, count});
  soon([this] { flush(); });
}

void SimulatedMember::flush() {
  if (views_.empty()) return;
  for (auto& [destination, runs] : outbox_) {
    if (destination != everyone && !view().contains(destination)) runs.clear();
    while (!runs.empty() && !blocked_.contains(destination)) {
      Bytes body = promises_.make_message(id(), destination, runs.front().size);
      if (--runs.front().count == 0) runs.pop_front();
      stack_->send(Batch{.destination = destination, .body = std::move(body)});
    }
  }
}

std::size_t SimulatedMember::unsent() const {
  std::size_t count = 0;
  for (const auto& [destination, runs] : outbox_) {
    for (const Run& run : runs) count += run.count;
  }
  return count;
}

void SimulatedMember::stall(bool stalled) {
  log(LogLevel::info, stalled ? "stops consuming" : "consumes again");
  soon([this, stalled] { stack_->send(Pause{stalled}); });
}

void SimulatedMember::pause(Duration duration) {
  if (!running() || paused()) return;
  log(LogLevel::info, "is paused");
  host_->pause();
  timeline_.after(duration, nullptr, [this] {
    if (!running()) return;
    log(LogLevel::info, "is resumed");
    host_->resume();
  });
}

void SimulatedMember::leave() {
  log(LogLevel::info, "leaves");
  leaving_ = true;
  soon([this] {
    outbox_.clear();
    stack_->send(Leave{});
  });
}

void SimulatedMember::kill() {
  if (!running()) return;
  log(LogLevel::info, "ends");
  stack_.reset();
  host_.reset();
}

void SimulatedMember::deliver(Batch&& batch) {
  ++delivered_;
  promises_.on_delivery(self_, batch);
}

void SimulatedMember::notify(Event&& event) {
  if (const auto* change = std::get_if<ViewChange>(&event)) {
    views_.push_back(change->view);
    promises_.on_view(self_, *change->view);
    if (!outbox_.empty()) soon([this] { flush(); });
  } else if (const auto* flow = std::get_if<Flow>(&event); flow != nullptr && flow->blocked) {
    blocked_.insert(flow->destination);
  } else if (flow != nullptr) {
    blocked_.erase(flow->destination);
    soon([this] { flush(); });
  } else if (const auto* suspicion = std::get_if<Suspicion>(&event)) {
    suspicions_.push_back(*suspicion);
  } else if (std::holds_alternative<Left>(event)) {
    timeline_.after({}, nullptr, [this] { kill(); });
  }
}

}  // namespace covey::sim
