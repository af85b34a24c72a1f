#pragma once

#include <deque>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "simulated/promises.h"
#include "simulated/simulated_host.h"
#include "stack/stack.h"

namespace covey::sim {

/// One incarnation: a real stack on a simulated host, under an application that obeys flow control
/// and shows everything to `Promises`. What it has seen stays readable after its end.
class SimulatedMember final : Application {
 public:
  /// Connects at once.
  SimulatedMember(Network& network, Promises& promises, Machine machine, ResolvedStack stack,
                  StackIdentity identity);

  const Member& self() const { return self_; }
  MemberId id() const { return self_.id; }
  Machine machine() const { return machine_; }
  /// It has neither been killed nor finished leaving.
  bool running() const { return stack_ != nullptr; }
  bool leaving() const { return leaving_; }
  bool paused() const { return running() && host_->paused(); }

  /// Sends `count` messages as flow control allows. Those to a member that is gone are dropped.
  void send(MemberId destination, std::size_t size = 100, std::size_t count = 1);
  void multicast(std::size_t size = 100, std::size_t count = 1) { send(everyone, size, count); }
  /// How many messages flow control holds back.
  std::size_t unsent() const;
  /// The application stops consuming, or starts again.
  void stall(bool stalled);
  /// The whole process stops for a while.
  void pause(Duration duration);
  void leave();
  void kill();

  /// Empty until it has joined.
  const View& view() const;
  const std::vector<std::shared_ptr<const View>>& views() const { return views_; }
  const std::vector<Suspicion>& suspicions() const { return suspicions_; }
  std::size_t delivered() const { return delivered_; }
  /// How many of its warnings contain the words.
  std::size_t warnings(std::string_view words = {}) const;
  std::uint64_t counter(const std::string& name) const { return stack_->counters()[name]; }

 private:
  struct Run {
    std::size_t size;
    std::size_t count;
  };

  void deliver(Batch&& batch) override;
  void notify(Event&& event) override;
  void log(LogLevel level, std::string_view text);
  /// Runs as the process: after the current call into the stack, and not while paused.
  void soon(std::function<void()> action);
  void flush();

  Timeline& timeline_;
  Promises& promises_;
  Machine machine_;
  Member self_;
  std::vector<std::shared_ptr<const View>> views_;
  std::vector<Suspicion> suspicions_;
  std::vector<std::string> warnings_;
  std::size_t delivered_ = 0;
  std::map<MemberId, std::deque<Run>> outbox_;
  std::set<MemberId> blocked_;
  bool leaving_ = false;
  std::unique_ptr<SimulatedHost> host_;
  std::unique_ptr<Stack> stack_;
};

}  // namespace covey::sim
