#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "covey/node_status.h"
#include "scheduler/definitions.h"
#include "scheduler/distribution/handoff.h"
#include "scheduler/distribution/stuck_survey.h"
#include "scheduler/queues/backlog_scanner.h"
#include "scheduler/queues/document_prefetcher.h"
#include "scheduler/queues/pauses.h"
#include "scheduler/queues/queue_windows.h"
#include "scheduler/queues/step_dispatcher.h"
#include "scheduler/queues/waker.h"
#include "scheduler/recovery/purger.h"
#include "scheduler/recovery/takeovers.h"

namespace covey::scheduler {

/// A step that no running node can run.
struct Unserved {
  store::VersionId version = 0;
  std::string step;
  std::string missing_program;  ///< Why this node cannot, if it has the step's command.
};

struct VersionChoice {
  process::Versions::Definition version;  ///< Null if no running node has the process.
  /// For each version that was looked at and that cannot run, its first such step.
  std::vector<Unserved> unserved;

  /// The step for which even the chosen version cannot run, or null.
  const Unserved* refusal() const {
    const bool own = version && !unserved.empty() && unserved.back().version == version->version;
    return own ? &unserved.back() : nullptr;
  }
};

/// One node's scheduler, as a state machine with no thread, clock or socket of its own. Its host
/// feeds it events and calls `advance` after them, and at least every `tick_interval`.
class Scheduler {
 public:
  static constexpr Duration tick_interval = std::chrono::milliseconds(10);

  enum class Phase {
    claiming,  ///< It waits for the lease on its name, and then recovers its own work.
    claimed,   ///< Waiting for `open`.
    open,
    draining,
    stopped,
  };

  Scheduler(Settings settings, Catalog catalog, runtime::LeaseKeeper& lease, Host& host);

  /// Starts announcing the load and running work. Call it once the channels are connected and the
  /// throttles have been asked.
  void open();
  void drain();
  void advance();

  /// Reserves room in each queue for `counts` submissions, and returns 0. If a queue is too full,
  /// it reserves nothing and returns that queue's number.
  int reserve(const PerQueue<std::int64_t>& counts);
  void unreserve(const PerQueue<std::int64_t>& counts);
  /// Takes rows that were submitted here, in any state. `documents` is empty, or has one for each.
  void stored(std::vector<store::Instance> rows, std::vector<Bytes> documents);
  /// Takes instances that an operator has resumed or restarted on this node.
  void revived(const std::vector<store::Instance>& rows);
  /// Tells the owners of these instances, on any node, that an operator has terminated or moved
  /// them.
  void withdrawn(const std::vector<store::Instance>& rows);
  /// Takes the threads, thresholds, intervals and queue limits of `settings`.
  void retune(const Settings& settings);
  /// Pauses or resumes the queue, and stores nothing. An operator's orders go to `pauses`.
  void pause(int queue, bool paused);
  Pauses& pauses() { return pauses_; }
  /// Sets why the node is throttled. An empty optional means that it accepts work.
  void set_throttled(std::optional<std::string> reason);
  void on_announcement(const std::string& from, std::string_view data);
  void on_message(const std::string& from, std::string_view data);
  void on_load_view(const std::vector<std::string>& departed);
  void on_distribution_view(std::set<std::string> members,
                            const std::vector<std::string>& departed);
  /// Tells every running step to stop, since the node will not wait for it.
  void cancel_all();

  Phase phase() const { return phase_; }
  /// Why it stopped without being asked to, or empty.
  const std::string& failure() const { return lease_.refusal(); }
  /// Why it waits for the store's migration, or empty.
  const std::string& standby() const { return lease_.standby(); }
  /// What counts against `QueueDepth`.
  std::int64_t depth(int queue) const;
  NodeState state() const;
  /// Whether all nodes see the same rows: the store is shared, or there is one node.
  bool has_one_store() const { return settings_.store_outlives_node || peers_.empty(); }
  /// Why the store is unreachable, or empty.
  const std::string& store_trouble() const;
  const std::optional<std::string>& throttle_reason() const { return throttled_; }
  /// It drains, and has nothing left to finish or to hand over. The lease may then be released.
  bool drained() const;
  /// Returns the first step of the process that no node in view can run. Steps that are pinned to
  /// other nodes are not checked, since they are meant to wait for those.
  std::optional<Unserved> unserved(const ProcessDefinition& process) const;
  /// Returns the version that a new instance takes. That is `newer`, from `process::newer_version`,
  /// unless nobody can run it and the node has its `own`.
  VersionChoice choose_version(const std::string& process, store::VersionId own,
                               const std::optional<store::Version>& newer);
  /// What a submitter should know of the process's pins and queue, or empty.
  std::string submission_warning(const ProcessDefinition& process);
  /// For each row, why no node can start it now. Empty for those that wait only for a thread, or
  /// not at all.
  std::vector<std::string> why_waiting(const std::vector<store::Instance>& rows);
  /// The store's settings, as last read.
  const store::ClusterSettings& cluster_settings() const { return rules_.stored(); }
  /// Names the cluster's limits and retention times that are not those of this node's settings.
  std::vector<std::string> rule_warnings() const;
  const Obstacles& obstacles() const { return obstacles_; }
  Definitions& definitions() { return definitions_; }
  ClusterStatus status();
  const Counters& counters() const { return table_.counters; }
  const Settings& settings() const { return settings_; }
  std::size_t instances_in_memory() const { return table_.size(); }

 private:
  /// Why an instance of this queue may be handed off. `if_kept` applies if it could start here.
  Move move_from(int queue, bool can_run, Move if_kept) const;
  void on_terminated(const Terminated& terminated);
  QueueLoad queue_load(int queue) const;
  std::int64_t weight() const;
  std::int64_t stranded() const;
  std::string stranded_warning();
  /// This node, with `own` as its load, and then its peers.
  std::vector<Member> members(const Load& own);
  QueuePosition own_position(int queue) const;
  Load load() const;
  void tick();
  bool may_start() const;
  void redefine();
  void rebind(LocalInstance& instance);
  void place_arrivals();
  void report_stranded();
  void reschedule();
  void reconsider(int queue, Move if_kept);
  void audit();
  void announce_if_due();
  void report_store_trouble();
  void pass_on_delayed();
  void finish_drain();
  bool may_have_unread_work() const;

  Settings settings_;
  runtime::LeaseKeeper& lease_;
  Host& host_;
  Definitions definitions_;
  Obstacles obstacles_;
  Pauses pauses_;
  ClusterRules rules_;
  Limiter limiter_;
  QueueWindows windows_;
  PolicyFaults policy_faults_;
  InstanceTable table_;
  Peers peers_;
  BacklogScanner backlog_;
  DocumentPrefetcher prefetcher_;
  StepDispatcher dispatcher_;
  HandoffSender sender_;
  HandoffReceiver receiver_;
  Takeovers takeovers_;
  Purger purger_;
  Waker waker_;
  StuckSurvey stuck_{settings_, table_, definitions_, peers_, host_};

  Phase phase_ = Phase::claiming;
  bool was_drained_ = false;  ///< If set, only its agents have kept the node running since.
  bool redefined_ = false;    ///< The queued instances may have other definitions now.
  std::optional<std::string> throttled_;
  std::vector<Pin> pins_;  ///< Those of the catalog in force.
  PerQueue<std::int64_t> reserved_;
  std::uint64_t sequence_ = 0;
  Load announced_;
  /// The load last sent in an `OfferReply`, if that was after the last announcement.
  std::optional<Load> answered_;
  TimePoint announced_at_;
  TimePoint next_announcement_;
  TimePoint next_tick_;
  TimePoint next_reschedule_;
  PerQueue<TimePoint> balanced_at_;  ///< When waiting instances could last move for load.
  TimePoint next_audit_;
  TimePoint report_stranded_at_ = TimePoint::max();
  std::optional<TimePoint> trouble_since_;
  TimePoint declined_since_;  ///< Since when a drain has waited only for declined results.
};

}  // namespace covey::scheduler
