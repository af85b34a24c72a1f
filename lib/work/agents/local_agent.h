#pragma once

#include <array>
#include <memory>
#include <optional>

#include "agents/passes/lock_holder.h"
#include "agents/rate_meter.h"
#include "agents/worker_roster.h"
#include "agents/workers/workers.h"
#include "throttling/schedule.h"

namespace covey::agents {

/// What the node lets its agents do.
enum class Mode {
  working,
  throttled,  ///< Take no new job or lock, but keep using a lock that is already held.
  draining,   ///< Finish the running jobs, give the others back, and give the locks up.
};

/// One agent on one node. It follows the agent's state in the store, takes the lock when that is
/// free, and runs this node's workers.
class LocalAgent {
 public:
  LocalAgent(AgentSettings settings, std::shared_ptr<SqlAgent> sql, LocalNode& node);

  void advance(Mode mode);
  void receive(const std::string& from, Body body);
  /// An operator has changed the agent's state through this node, and `row` is the result.
  void changed(const store::AgentRow& row);

  bool has_workers() const { return workers_.any(); }
  /// The fault that keeps this node's workers from running jobs, or empty.
  std::string trouble() const { return other_queue_.empty() ? workers_.trouble() : other_queue_; }
  /// Reads the clock, and returns why the agent's windows keep this node from taking jobs, if they
  /// do.
  const std::string& check_windows();
  /// Takes note of which nodes there are, and of whether any takes this agent's jobs.
  void follow(const WorkerRoster& roster);
  /// Names the entries of `agent.ID.nodes` that match no running node. Empty if there are none.
  const std::string& unmatched_nodes() const { return unmatched_nodes_; }

  /// Throws `ConfigError` if this agent's dead letters cannot be replayed.
  void check_replay() const;

  /// Starts no more jobs, and cancels getJobs.
  void cancel();
  /// See `Engine::stop`. A call may be empty.
  std::array<runtime::StoreCall, 2> stop();

  bool drained() const;
  AgentStatus status() const;

 private:
  void read_state();
  void read_again();
  void take_state(const store::AgentRow& row, TimePoint time);
  void check_cron_ahead() const;
  void compare_cron();
  bool shares_queue() const;
  void trigger_at_start();
  void take_lock(Mode mode);
  void give_lock_up(std::int64_t token);
  void drain();

  Context context_;
  Fetcher fetcher_{context_};
  Workers workers_{context_};
  std::optional<LockHolder> lock_holder_;
  RateMeter rate_;
  runtime::Calls reads_ = context_.calls();
  runtime::Calls lock_calls_ = context_.calls();
  std::optional<Abort> abort_;  ///< The latest abort that a worker has sent.
  /// The error to show if the lock holder uses another kind of queue.
  std::string other_queue_;
  std::string other_cron_;  ///< The warning that was logged if it has another `triggerCron`.

  std::optional<throttling::Schedule> windows_;
  std::string closed_;  ///< The last result of `check_windows`.
  bool anyone_has_workers_ = false;
  std::string everyones_trouble_;  ///< See `WorkerRoster::trouble`.
  std::string unmatched_nodes_;
  bool has_no_node_ = false;  ///< No running node is in `agent.ID.nodes`.

  bool started_ = false;
  bool starting_;  ///< It has yet to trigger the agent for `triggerOnStart`.
  std::optional<std::int64_t> passes_at_start_;
  TimePoint next_read_;
  std::uint64_t changes_ = 0;      ///< Counts the calls of `read_again`.
  bool state_is_current_ = false;  ///< The state was read after this node's last change to it.
  TimePoint next_lock_attempt_;
  std::optional<TimePoint> drain_deadline_;
};

}  // namespace covey::agents
