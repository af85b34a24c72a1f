#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "agents/settings.h"
#include "agents/state.h"

// This file defines job batches and what happens to their jobs. Every queue follows these rules.
namespace covey::agents {

inline constexpr std::size_t max_key_bytes = 1000;
inline constexpr std::size_t max_data_bytes = std::size_t{1} << 20;

/// The jobs that one worker takes at one time.
struct JobBatch {
  /// The fencing token of the lock under which the jobs were posted. Zero in the store's queue.
  std::int64_t token = 0;
  std::uint64_t id = 0;
  std::vector<Job> jobs;
  std::string reply_to;  ///< The node that waits for the result. Empty in the store's queue.
  /// How many of the jobs were taken off the queue in the same transaction as their SQL.
  std::size_t committed = 0;
  /// In a broker's queue, this is the identity of the posting node's store.
  std::string cluster;
  bool alone = false;  ///< A node has died while it ran this job, so it may not join other jobs.
  /// The `PassRecord::id` of the jobs' pass, which a worker may not have read yet. In the store's
  /// queue it is set only for an HTTP handler.
  std::uint64_t pass = 0;
};

struct JobFailure {
  std::size_t index = 0;
  std::string error;
  bool final = false;  ///< The job becomes a dead letter, whatever attempts it has left.
};

/// The first `handled` jobs of a batch succeeded, except for `failures`. The rest were not started.
struct BatchResult {
  std::size_t handled = 0;
  std::vector<JobFailure> failures;
  /// The handler is too busy for the first of the rest. They go to the back of the queue, in case
  /// that concerns this job alone.
  bool put_off = false;

  std::size_t succeeded() const { return handled - failures.size(); }
};

/// What becomes of the jobs of a batch that did not succeed.
struct NextSteps {
  std::vector<Job> unstarted;
  bool put_off = false;  ///< See `BatchResult::put_off`.
  std::vector<Job> retries;
  Duration delay{};  ///< How long to wait before the retries.
  std::vector<DeadLetter> dead;
};

/// The jobs must all be at the same attempt. `node` ran them, and `now` dates the dead letters.
NextSteps next_steps(const AgentSettings& settings, std::span<const Job> jobs,
                     const BatchResult& result, const std::string& node, SystemTime now);
/// Returns the delay before a retry. It doubles with each failure, up to a minute or the first
/// delay, whichever is longer.
Duration back_off(const AgentSettings& settings, int failures);

/// Returns how many jobs from the front make a batch. Jobs whose node has died run one at a time,
/// so that a job which crashes its node can be told from the others.
std::size_t batch_size(std::span<const Job> jobs, std::size_t wanted, int losses);
/// Whether jobs that were lost with their node this often become dead letters.
bool kills_its_node(int losses);
DeadLetter letter_for_losses(Job job, const std::string& node, SystemTime now);

}  // namespace covey::agents
