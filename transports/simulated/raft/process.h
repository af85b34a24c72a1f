#pragma once

#include <optional>

#include "consensus/claims.h"
#include "consensus/node.h"
#include "consensus/raft.h"
#include "simulated/simulated_host.h"
#include "stack/stack.h"

namespace covey::sim {

/// One run of a member with RAFT, on a simulated machine.
class RaftProcess final : Application {
 public:
  /// Connects at once. Throws `Error` if the log must not be used.
  RaftProcess(Network& network, Machine machine, const std::string& name, ResolvedStack stack,
              std::shared_ptr<StateMachine> state_machine);

  static std::string name_of(Machine machine) { return "m" + std::to_string(machine); }

  Machine machine() const { return machine_; }
  SimulatedHost& host() { return *host_; }
  /// It has neither been killed nor finished leaving.
  bool running() const { return stack_ != nullptr; }
  bool leaving() const { return leaving_; }
  /// These two are null unless it is a running replica.
  const raft::Node* node() const { return running() ? node_ : nullptr; }
  const raft::Storage* storage() const { return running() ? storage_ : nullptr; }
  /// Why the stack gave up, if it did. The process then ends.
  const std::string& failure() const { return failure_; }
  /// How many of its warnings and errors contain the words.
  std::size_t warnings(std::string_view words = {}) const;
  std::uint64_t counter(const std::string& name) const { return stack_->counters()[name]; }

  /// Runs as the layer: soon, and not while the process is paused.
  void call(std::function<void(raft::Claims&)> action);
  void send(Event event);
  void pause(Duration duration);
  /// As a channel does when it is closed.
  void leave();
  void kill();

 private:
  void deliver(Batch&& /*batch*/) override {}
  void notify(Event&& event) override;
  void note(std::string_view text) { timeline_.note(name_of(machine_) + " " + std::string(text)); }

  Timeline& timeline_;
  const Machine machine_;
  std::unique_ptr<SimulatedHost> host_;
  std::unique_ptr<Stack> stack_;
  const raft::Node* node_ = nullptr;
  const raft::Storage* storage_ = nullptr;
  std::vector<std::string> warnings_;
  std::string failure_;
  bool leaving_ = false;
};

}  // namespace covey::sim
