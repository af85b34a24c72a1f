#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "agents/settings.h"
#include "agents/state.h"

// Jobs on their way to a worker, and what becomes of them. Every queue follows these rules.
namespace covey::agents {

inline constexpr std::size_t max_key_bytes = 1000;
inline constexpr std::size_t max_data_bytes = std::size_t{1} << 20;

/// The jobs that one worker takes at one time.
struct JobBatch {
  std::int64_t token = 0;  ///< Of the lock under which it was posted. Zero in the store's queue.
  std::uint64_t id = 0;
  std::vector<Job> jobs;
  /// The node that waits for the result; in the store's queue, the lease holder that owns the row.
  std::string holder;
  std::size_t committed = 0;  ///< How many were completed in their own SQL's transactions.
  std::string cluster;        ///< In a broker: the identity of the store that it was posted for.
};

struct JobFailure {
  std::size_t index = 0;
  std::string error;
};

/// The first `handled` jobs of a batch succeeded, except for `failures`. The rest were not started.
struct BatchResult {
  std::size_t handled = 0;
  std::vector<JobFailure> failures;

  std::size_t succeeded() const { return handled - failures.size(); }
};

/// What becomes of the jobs of a batch that did not succeed.
struct NextSteps {
  std::vector<Job> unstarted;
  std::vector<Job> retries;
  Duration delay{};  ///< Before the retries.
  std::vector<DeadLetter> dead;
};

/// The jobs must all be at the same attempt. `node` ran them, and `now` dates the dead letters.
NextSteps next_steps(const AgentSettings& settings, std::span<const Job> jobs,
                     const BatchResult& result, const std::string& node, SystemTime now);
/// Doubles with each failure, up to a minute or the first delay.
Duration back_off(const AgentSettings& settings, int failures);

/// How many jobs from the front make a batch. Jobs that were lost with a node go one at a time, so
/// that one which kills its node is told from its neighbours.
std::size_t batch_size(std::span<const Job> jobs, std::size_t wanted, int losses);
/// Whether jobs that were lost with their node this often become dead letters.
bool kills_its_node(int losses);
DeadLetter letter_for_losses(Job job, const std::string& node, SystemTime now);

}  // namespace covey::agents
