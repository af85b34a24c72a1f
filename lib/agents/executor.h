#pragma once

#include <memory>
#include <span>
#include <string>

#include "agents/queues/queue.h"
#include "agents/sql_agent.h"

namespace covey::agents {

/// Runs lots for one worker thread, and learns how many jobs make a good one.
class Executor {
 public:
  /// `sql` is null for an agent without SQL. Once `open` is false, no further job is started.
  Executor(Context& context, Queue& queue, SqlAgent* sql, const std::atomic<bool>& open);

  std::size_t appetite() const { return appetite_; }
  /// Throws, leaving `outcome` as far as it got, if the fault is not a job's: the database is away,
  /// or the lot has been taken from this node.
  void run(Lot& lot, Outcome& outcome);

 private:
  void run_each(const Lot& lot, Outcome& outcome);
  void run_command(const Job& job);
  /// The next `count` jobs as one batch or, if that fails, as two.
  void run_batch(Lot& lot, Outcome& outcome, std::size_t count);
  void run_sql(Lot& lot, const Outcome& outcome, std::span<const Job> jobs);
  void adapt(std::size_t jobs);

  Context& context_;
  const AgentSettings& settings_;
  Queue& queue_;
  SqlAgent* const sql_;  ///< Null unless it runs the jobs.
  const std::atomic<bool>& open_;
  const Criteria criteria_;
  const bool batches_;
  std::string jobs_table_;  ///< See `SqlAgent::queue_table`.
  std::size_t appetite_ = 1;
  Duration busy_{};
};

}  // namespace covey::agents
