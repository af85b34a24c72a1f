#pragma once

#include <functional>
#include <map>
#include <unordered_map>
#include <vector>

#include "scheduler/host.h"
#include "scheduler/job.h"
#include "scheduler/journal.h"
#include "scheduler/run_queues.h"

namespace covey::scheduler {

struct Counters {
  std::uint64_t started = 0;
  std::uint64_t completed = 0;
  std::uint64_t halted = 0;
  std::uint64_t retried = 0;
  std::uint64_t refused_changes = 0;  ///< The row had changed hands, or been terminated.
  std::uint64_t handed_off = 0;
  std::uint64_t received = 0;
  std::uint64_t offers = 0;
  std::uint64_t offers_refused = 0;
  std::uint64_t offers_timed_out = 0;
  std::uint64_t taken_over = 0;
  std::uint64_t malformed = 0;
  std::map<std::string, std::uint64_t> handed_to;
};

/// The jobs in memory, and the places where those wait that cannot be queued yet.
class JobTable {
 public:
  JobTable(const Settings& settings, const Catalog& catalog, Host& host);

  /// Takes in a waiting row of this node's. Null if it is here already, or is left to the store.
  Job* admit(store::Instance row, std::optional<Bytes> document);
  Job* find(store::InstanceId id);
  void forget(Job& job);
  void for_each(const std::function<void(Job&)>& visit);

  /// Commits a change to the job's row, and calls `next` with the job brought up to date. If the
  /// store refuses it, the job is forgotten and `next` gets null.
  void commit(Job& job, store::Change change, bool need_document, std::function<void(Job*)> next);
  /// Commits a change after which the job either waits here again or is no longer this node's.
  void commit_and_release(Job& job, store::Change change);

  /// The jobs that have become ready since the last call. Each must be moved or `enqueue`d.
  std::vector<Job*> take_arrivals();
  bool has_arrivals() const { return !arrivals_.empty(); }
  /// Puts the job in its queue, or among the stranded if this node cannot run its next step.
  void enqueue(Job& job);
  /// Like `enqueue`, for a job that no peer took and that may still be backing off.
  void take_back(Job& job);
  /// Has the job arrive again later. It holds no thread and no place in a queue meanwhile.
  void delay(Job& job, Duration time);
  void wake_delayed();
  /// Removes the stranded jobs for which `take` returns true.
  void take_stranded(int queue, const std::function<bool(Job&)>& take);
  /// The same for the delayed jobs.
  void take_delayed(const std::function<bool(Job&)>& take);
  /// Forgets those of the jobs that are queued or delayed. The sweep finds a row that still waits.
  void drop_queued(const std::vector<store::InstanceId>& ids);

  std::int64_t stranded(int queue) const { return std::ssize(stranded_.of(queue)); }
  std::int64_t delayed(int queue) const { return delayed_count_.of(queue); }
  bool delayed_fill_window() const { return std::ssize(delayed_) >= settings_.window; }
  /// The jobs that count against the window: queued, or about to be.
  std::int64_t held(int queue) const { return queues.waiting(queue) + arriving_.of(queue); }
  std::int64_t weight() const { return queues.weight() + arriving_weight_; }
  std::size_t size() const { return jobs_.size(); }

  RunQueues queues;
  Journal journal;
  Counters counters;

 private:
  void arrive(Job& job);
  Duration back_off(const Job& job) const;
  /// False if the job was forgotten instead.
  bool wait_for_turn(Job& job);
  void refused(Job& job, store::Outcome& outcome);

  const Settings& settings_;
  const Catalog& catalog_;
  Host& host_;
  std::unordered_map<store::InstanceId, Job> jobs_;
  std::vector<Job*> arrivals_;
  PerQueue<std::int64_t> arriving_;
  std::int64_t arriving_weight_ = 0;
  PerQueue<std::vector<Job*>> stranded_;
  std::multimap<TimePoint, Job*> delayed_;
  PerQueue<std::int64_t> delayed_count_;
};

}  // namespace covey::scheduler
