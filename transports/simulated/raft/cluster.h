#pragma once

#include <deque>

#include "simulated/group.h"
#include "simulated/raft/invariants.h"

namespace covey::sim {

/// Members with RAFT on one simulated network, at most one on each machine. Time passes only in
/// `run_for` and `await`, which throw `Failure` as soon as an invariant is broken.
class RaftCluster {
 public:
  /// In the stack, `${members}` is filled in for each process.
  RaftCluster(const Registry& registry, std::string stack, std::uint64_t seed);

  Timeline& timeline() { return timeline_; }
  Network& network() { return network_; }
  RaftInvariants& invariants() { return invariants_; }
  SimulatedDisk& disk(Machine machine);

  /// Makes each process's state machine. By default they have none.
  std::function<std::shared_ptr<StateMachine>(Machine)> make_machine;

  /// `members` names the first `voters` machines, and by default the member is named after its own.
  /// Throws `Error` if the log must not be used.
  RaftProcess& start(Machine machine, std::size_t voters, const std::string& name = {});
  /// The machine's latest process, which may have ended. Null if there has been none.
  RaftProcess* at(Machine machine) const;
  std::vector<RaftProcess*> running() const;
  /// The running leader with the highest term, or null.
  RaftProcess* leader() const;
  /// Whether every running replica has committed all of the leader's log.
  bool in_step() const;
  /// Destroys the log of a machine whose process has ended.
  void wipe(Machine machine);

  /// Makes the next `run_for` throw. For callbacks, which must not throw themselves.
  void report(const std::string& failure);
  void run_for(Duration duration);
  /// Returns how long it took for the condition to hold.
  Duration await(std::string_view what, Duration limit, const std::function<bool()>& condition);
  /// Submits an operation, and runs until it has an outcome.
  raft::wire::Outcome perform(RaftProcess& process, const raft::wire::Operation& operation,
                              Duration timeout = std::chrono::seconds(10));

 private:
  std::vector<SimulatedDisk> synced_disks() const;

  const Registry registry_;
  const std::string stack_;
  std::map<std::size_t, ResolvedStack> stacks_;
  Timeline timeline_;
  Network network_{timeline_};
  RaftInvariants invariants_{[this] { return synced_disks(); }};
  std::deque<RaftProcess> processes_;
  std::map<Machine, RaftProcess*> latest_;
  std::map<Machine, raft::LogId> logs_;
  std::vector<const RaftProcess*> replicas_;
  std::string failure_;
};

}  // namespace covey::sim
