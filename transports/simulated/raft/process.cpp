#include "simulated/raft/process.h"

#include <fmt/core.h>

#include <algorithm>

#include "stack/signals.h"

namespace covey::sim {

RaftProcess::RaftProcess(Network& network, Machine machine, const std::string& name,
                         ResolvedStack stack, std::shared_ptr<StateMachine> state_machine)
    : timeline_(network.timeline()),
      machine_(machine),
      host_(std::make_unique<SimulatedHost>(network, machine)) {
  note("starts");
  StackIdentity identity{.cluster = "simulated", .name = name};
  identity.log = [this](LogLevel level, std::string_view text) {
    note(text);
    if (level >= LogLevel::warning) warnings_.emplace_back(text);
  };
  stack_ = std::make_unique<Stack>(*host_, std::move(stack), std::move(identity),
                                   static_cast<Application&>(*this));
  stack_->send(Signal{raft::Setup{std::move(state_machine)}});
  stack_->send(Connect{});
  stack_->send(Signal{raft::Call{[this](const raft::Parts& parts) {
    node_ = parts.node;
    storage_ = parts.storage;
  }}});
}

std::size_t RaftProcess::warnings(std::string_view words) const {
  return std::ranges::count_if(
      warnings_, [&](const std::string& text) { return text.find(words) != std::string::npos; });
}

void RaftProcess::send(Event event) {
  if (!running()) return;
  host_->start_timer({}, [this, event = std::move(event)] { stack_->send(Event(event)); });
}

void RaftProcess::call(std::function<void(raft::Claims&)> action) {
  send(Signal{raft::Call{[this, action = std::move(action)](const raft::Parts& parts) {
    if (!leaving_) action(parts.claims);
  }}});
}

void RaftProcess::pause(Duration duration) {
  if (!running() || host_->paused()) return;
  note(fmt::format("is paused for {} ms", duration / std::chrono::milliseconds(1)));
  host_->pause();
  timeline_.after(duration, nullptr, [this] {
    if (running()) host_->resume();
  });
}

void RaftProcess::leave() {
  if (!running()) return;
  note("leaves");
  call([this](raft::Claims& claims) {
    leaving_ = true;
    claims.release_all();
  });
  send(Leave{});
}

void RaftProcess::kill() {
  if (!running()) return;
  note("ends");
  stack_.reset();
  host_.reset();
}

void RaftProcess::notify(Event&& event) {
  const auto* fatal = builtin_if<Fatal>(event);
  if (fatal != nullptr) {
    failure_ = fatal->reason;
    note("fails: " + failure_);
  }
  if (fatal != nullptr || std::holds_alternative<Left>(event)) {
    timeline_.after({}, nullptr, [this] { kill(); });
  }
}

}  // namespace covey::sim
