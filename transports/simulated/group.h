#pragma once

#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "covey/error.h"
#include "simulated/member.h"

namespace covey::sim {

/// A promise was broken, or something did not happen in time.
class Failure : public Error {
 public:
  using Error::Error;
};

/// Stacks with every layer at its default. TCPPING lists the first `listed` machines.
std::string udp_stack();
std::string tcp_stack(std::size_t listed);

/// Members of one cluster on one simulated network. Time passes only in `run_for` and `await`,
/// which throw `Failure` as soon as a promise is broken.
class Group {
 public:
  Group(const Registry& registry, std::string_view stack, std::uint64_t seed);
  Group(ResolvedStack stack, std::uint64_t seed);

  Timeline& timeline() { return timeline_; }
  Network& network() { return network_; }
  Promises& promises() { return promises_; }

  /// Gives up some checks, so that thousands of members fit in memory. Call it before `start`.
  void allow_thousands() {
    promises_.forget_pairs();
    network_.shared_views.emplace();
  }

  /// Starts a member, named after its machine: on a new one, or on the one given.
  SimulatedMember& start();
  SimulatedMember& start(Machine machine, StackIdentity identity = {.cluster = "simulated"});
  SimulatedMember& start(Machine machine, MemberSetup setup,
                         StackIdentity identity = {.cluster = "simulated"});
  /// What `start` uses unless it is given another.
  MemberSetup& setup() { return setup_; }
  /// If set, it may alter the setup of each member that starts.
  std::function<void(Machine, MemberSetup&)> alter_setup;
  /// Starts that many members, each after the one before has joined, so that the view lists them in
  /// order.
  void form(std::size_t size);
  /// Returns a member by the order in which they were started, dead ones included.
  SimulatedMember& operator[](std::size_t index) { return members_[index]; }
  /// Those that are running and not leaving.
  std::vector<SimulatedMember*> live();
  /// All that were ever started.
  const std::deque<SimulatedMember>& members() const { return members_; }
  std::size_t machines() const { return machines_; }

  /// Whether no link is cut, and all live members are running, hold one view and have the group's
  /// state.
  bool is_calm();

  void run_for(Duration duration);
  /// Returns how long it took for the condition to hold.
  Duration await(std::string_view what, Duration limit, const std::function<bool()>& condition);
  /// Waits until those given, or else all live members, hold one view of exactly themselves.
  Duration converge(Duration limit, const std::vector<SimulatedMember*>& members = {});
  /// Waits until live members have delivered all that they are owed by each other.
  Duration drain(Duration limit);
  /// Has every live member send to the group and to each member, and waits for all to arrive.
  void exchange(Duration limit);
  /// Waits until one live member leads, and all the others know that. Returns the leader.
  SimulatedMember& await_leader(Duration limit);
  /// Waits until the live members that keep a state all hold the same current one.
  void await_equal_states(Duration limit);

 private:
  void renew_lead_promises();

  Timeline timeline_;
  Network network_{timeline_};
  Promises promises_;
  MemberSetup setup_;
  std::deque<SimulatedMember> members_;
  std::size_t machines_ = 0;
  std::optional<std::pair<ViewId, TimePoint>> calm_since_;
};

}  // namespace covey::sim
