#pragma once

#include <functional>
#include <map>
#include <set>
#include <unordered_map>
#include <vector>

#include "covey/controls.h"
#include "runtime/host.h"
#include "scheduler/group_commit.h"
#include "scheduler/queues/declined_results.h"
#include "scheduler/queues/local_instance.h"
#include "scheduler/queues/run_queues.h"

namespace covey::scheduler {

struct Counters {
  std::uint64_t started = 0;
  std::uint64_t completed = 0;
  std::uint64_t halted = 0;
  std::uint64_t retried = 0;
  std::uint64_t slept = 0;
  std::uint64_t refused_changes = 0;  ///< The row had changed hands, or been terminated.
  std::uint64_t handed_off = 0;
  std::uint64_t received = 0;
  std::uint64_t offers = 0;
  std::uint64_t offers_refused = 0;
  std::uint64_t offers_timed_out = 0;
  std::uint64_t taken_over = 0;
  std::uint64_t malformed = 0;
  std::map<std::string, std::uint64_t> handed_to;
  std::map<std::string, ProcessCounters> by_process;
};

/// Holds the instances that are in memory. Beside the queued and running ones, there are delayed
/// instances, which wait for a time, and stranded ones, whose next step this node cannot run.
class InstanceTable {
 public:
  InstanceTable(const Settings& settings, Host& host);

  /// Adds a waiting row that this node owns. Returns null if the row is in memory already, or is
  /// left in the store for lack of room.
  LocalInstance* admit(store::Instance row, std::optional<Bytes> document);
  LocalInstance* find(store::InstanceId id);
  void forget(LocalInstance& instance);
  void for_each(const std::function<void(LocalInstance&)>& visit);

  /// Commits a change to the instance's row, and calls `next` with the instance brought up to date.
  /// If the store refuses it, `next` gets null, and the instance is forgotten or goes to
  /// `declined`.
  void commit(LocalInstance& instance, store::Change change, bool need_document,
              std::function<void(LocalInstance*)> next);
  /// Commits a change after which the instance either waits here again or is no longer this node's.
  void commit_and_release(LocalInstance& instance, store::Change change);

  /// Returns the instances that have become ready since the last call. The caller must hand off
  /// or `enqueue` each.
  std::vector<LocalInstance*> take_arrivals();
  bool has_arrivals() const { return !arrivals_.empty(); }
  /// Puts the instance in its queue, or among the stranded if this node cannot run its next step.
  void enqueue(LocalInstance& instance);
  /// Like `enqueue`, for an instance that no peer took and that may still be backing off.
  void take_back(LocalInstance& instance);
  /// Has the instance arrive again later. It holds no thread and no place in a queue meanwhile.
  void delay(LocalInstance& instance, Duration time);
  void wake_delayed();
  /// Logs how many halts have gone unlogged because there were too many. Call it often.
  void log_further_halts();
  /// Removes the stranded instances for which `take` returns true.
  void take_stranded(int queue, const std::function<bool(LocalInstance&)>& take);
  /// The same for the delayed instances.
  void take_delayed(const std::function<bool(LocalInstance&)>& take);
  /// Has every queued and stranded instance arrive again, in its order.
  void rearrive();
  /// Forgets those of the instances that are queued or delayed. If a row is in fact still waiting,
  /// the backlog scanner finds it again.
  void drop_queued(const std::vector<store::InstanceId>& ids);

  std::int64_t stranded(int queue) const { return std::ssize(stranded_.of(queue)); }
  const LocalInstance& first_stranded(int queue) const { return *stranded_.of(queue).front(); }
  std::set<store::VersionId> stranded_versions() const;
  std::int64_t delayed(int queue) const { return delayed_count_.of(queue); }
  bool delayed_fill_window() const { return std::ssize(delayed_) >= settings_.window; }
  /// The instances that count against the window: queued, or about to be.
  std::int64_t held(int queue) const { return queues.waiting(queue) + arriving_.of(queue); }
  std::int64_t weight() const { return queues.weight() + arriving_weight_; }
  std::size_t size() const { return instances_.size(); }

  /// Brings an instance's binding up to date.
  std::function<void(LocalInstance&)> rebind;
  RunQueues queues;
  GroupCommit commits;
  DeclinedResults declined;
  Counters counters;

 private:
  void arrive(LocalInstance& instance);
  Duration back_off(const LocalInstance& instance) const;
  /// Makes the instance ready, or delays it until its retry. Returns false if it was left to
  /// the store instead.
  bool place_or_delay(LocalInstance& instance);
  void count(const store::Instance& row);
  void log_halt(const LocalInstance& instance);
  void log_declined(const LocalInstance& instance);
  void refused(LocalInstance& instance, store::Outcome& outcome);

  const Settings& settings_;
  Host& host_;
  std::unordered_map<store::InstanceId, LocalInstance> instances_;
  std::vector<LocalInstance*> arrivals_;
  PerQueue<std::int64_t> arriving_;
  std::int64_t arriving_weight_ = 0;
  PerQueue<std::vector<LocalInstance*>> stranded_;
  std::multimap<TimePoint, LocalInstance*> delayed_;
  PerQueue<std::int64_t> delayed_count_;
  TimePoint next_declined_log_;
  TimePoint halt_period_ends_;
  std::int64_t halts_in_period_ = 0;
};

}  // namespace covey::scheduler
