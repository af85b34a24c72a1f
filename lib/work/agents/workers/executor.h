#pragma once

#include <atomic>
#include <optional>
#include <span>
#include <string>

#include "agents/context.h"

namespace covey::agents {

/// Runs one batch on a worker thread, by the agent's SQL, command or C++ code.
class Executor {
 public:
  struct Report {
    JobBatch batch;
    std::string source{};  ///< The pass's `PassRecord::database`.
    BatchResult result{};
    Duration busy{};  ///< How long the jobs themselves took.
    /// If set, why the batch was cut short through no fault of a job, as when the database is away.
    std::string interruption{};
    Duration pause{};  ///< The least time to rest after that interruption.
    bool claim_refused = false;
    bool other_database = false;
  };

  /// How long a batch should take: long enough that the queue costs little, and short enough that
  /// work stays evenly spread.
  static constexpr Duration batch_time = std::chrono::milliseconds(50);

  /// Runs the batch of `report`, and fills in the rest. Once `open` is false, no further job is
  /// started.
  Executor(const Context& context, const std::atomic<bool>& open, Report& report);

  /// Never throws.
  void run();

 private:
  bool may_go_on() const;
  void add_failure(std::size_t index, std::string error, bool final = false);
  void run_each();
  void run_one(const Job& job) const;
  void run_command(const Job& job) const;
  /// Runs the next `count` jobs together or, if that fails, as two halves.
  void run_together(std::size_t count);
  /// Each of these returns the error if the jobs fail, and throws if the fault is not theirs.
  std::optional<std::string> try_handler(std::span<const Job> jobs) const;
  std::optional<std::string> try_sql(std::span<const Job> jobs);
  void run_sql(std::span<const Job> jobs);

  const Context& context_;
  const AgentSettings& settings_;
  SqlAgent* const sql_;  ///< Null unless the jobs are run by SQL.
  const std::atomic<bool>& open_;
  const Criteria criteria_;
  std::string queue_table_;  ///< See `SqlAgent::queue_table`.
  Report& report_;
  std::size_t error_bytes_ = 0;
};

/// Returns the error to show for a fault that is no job's.
std::string cannot_run_jobs(const std::string& node, const std::string& cause);
/// Whether the agent's jobs go to a C++ function that takes many at once.
bool has_batch_handler(const AgentSettings& settings);

}  // namespace covey::agents
