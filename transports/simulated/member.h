#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "simulated/promises.h"
#include "simulated/simulated_host.h"
#include "simulated/state_keeper.h"
#include "stack/signals.h"
#include "stack/stack.h"

namespace covey::sim {

/// How a member is configured.
struct MemberSetup {
  ResolvedStack stack;
  Connect connect;
  bool keeps_state = false;  ///< Its state is the multicasts that it has applied.
  /// The member behaves like one of release 0.1, without the later features.
  bool previous_release = false;
  int stack_kind = 0;      ///< Members that differ in this must never share a view.
  Duration state_delay{};  ///< How long the application takes to give each part of its state.
  Profile profile = {};
  /// If set, the application sends and receives on this fork, and not on the main channel.
  std::string fork = {};
};

/// One incarnation: a real stack on a simulated host, under an application that obeys flow control
/// and shows everything to `Promises`. What it has seen stays readable after its end.
class SimulatedMember final : Application {
 public:
  /// Connects at once.
  SimulatedMember(Network& network, Promises& promises, Machine machine, MemberSetup setup,
                  StackIdentity identity);

  const Member& self() const { return self_; }
  MemberId id() const { return self_.id; }
  Machine machine() const { return machine_; }
  /// It has neither been killed nor finished leaving.
  bool running() const { return stack_ != nullptr; }
  bool leaving() const { return leaving_; }
  /// It is in a group, or will found one if it finds none.
  bool may_form_group() const { return !join_only_ || !views_.empty(); }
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
  void leave(const Leave& request = {});
  void kill();
  /// Sends a signal down, as the application.
  void signal(Signal value);
  /// Changes the member's metadata or role from its next turn on.
  void set_profile(const Profile& profile);
  void set_eligible(bool eligible);
  void resign();
  const Profile& profile() const { return profile_; }
  /// How many bytes have come on a fork other than the one that the application uses.
  std::size_t received_on(const std::string& fork) { return other_forks_[fork]; }
  /// Gives the application a state that no multicast has made, as if read from a file.
  void preload_state() { state_->apply({id(), 0}); }
  /// Makes the application throw on the next `times` parts of a state that it is given.
  void fail_to_take_state(int times) { state_failures_ = times; }

  /// Empty until it has joined.
  const View& view() const;
  const std::vector<std::shared_ptr<const View>>& views() const { return views_; }
  const std::vector<Suspicion>& suspicions() const { return suspicions_; }
  std::size_t delivered() const { return delivered_; }
  const LeaderChange& leader_status() const { return leader_status_; }
  bool leading() const { return running() && !leaving_ && leader_status_.until > timeline_.now(); }
  /// Why the stack gave up, if it did. The member then leaves.
  const std::optional<Fatal>& failure() const { return failure_; }
  /// How many bytes of unconfirmed messages the member gave up when it left.
  std::size_t undelivered_bytes() const { return undelivered_bytes_; }
  /// Null unless it keeps a state.
  const StateKeeper* state() const { return state_ ? &*state_ : nullptr; }
  int stack_kind() const { return stack_kind_; }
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
  void handle_signal(const Event& event);
  /// False if the event is not for a fork.
  bool handle_fork_signal(const Event& event);
  void set_flow(const Flow& flow);
  void check_view(const View& view);
  void check_state();
  void check_lead();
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
  LeaderChange leader_status_;
  std::optional<Fatal> failure_;
  std::size_t undelivered_bytes_ = 0;
  std::optional<StateKeeper> state_;
  int state_failures_ = 0;
  Duration state_delay_;
  Profile profile_;
  Profile profile_in_stack_;  ///< The last that the stack has been given.
  std::uint64_t resigned_term_ = 0;
  std::string fork_;
  std::map<std::string, std::size_t> other_forks_;
  int stack_kind_;
  bool join_only_;
  std::size_t most_members_;
  Duration lease_;
  TimePoint doubts_until_;  ///< After a long pause, it must not lead before this.
  bool leaving_ = false;
  std::unique_ptr<SimulatedHost> host_;
  std::unique_ptr<Stack> stack_;
};

}  // namespace covey::sim
