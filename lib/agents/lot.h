#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "agents/settings.h"
#include "covey/agent.h"

// Jobs on their way to a worker, and what becomes of them. Every queue follows these rules.
namespace covey::agents {

inline constexpr std::size_t max_key_bytes = 1000;
inline constexpr std::size_t max_data_bytes = std::size_t{1} << 20;

/// The jobs that one thread takes at one time.
struct Lot {
  std::int64_t token = 0;  ///< Of the lock under which it was posted.
  std::uint64_t id = 0;
  std::vector<Job> jobs;
  std::string holder;         ///< From a broker: the node that waits for the outcome.
  std::size_t committed = 0;  ///< How many were completed in their own SQL's transactions.
  std::string cluster;        ///< In a broker: the identity of the store that it was posted for.
};

struct Failure {
  std::size_t index = 0;
  std::string error;
};

/// The first `handled` jobs of a lot succeeded, except for `failures`. The rest were not started.
struct Outcome {
  std::size_t handled = 0;
  std::vector<Failure> failures;

  std::size_t succeeded() const { return handled - failures.size(); }
};

struct Verdict {
  std::vector<Job> unstarted;
  std::vector<Job> retries;
  Duration delay{};  ///< Before the retries.
  std::vector<DeadLetter> dead;
};

/// The jobs must all be at the same attempt.
Verdict judge(const AgentSettings& settings, std::span<const Job> jobs, const Outcome& outcome,
              const std::string& node);
/// Doubles with each failure, up to a minute or the first delay.
Duration back_off(const AgentSettings& settings, int failures);

/// How many jobs from the front make a lot. Jobs that were lost with a node go one at a time, so
/// that one which kills its node is told from its neighbours.
std::size_t lot_size(std::span<const Job> jobs, std::size_t wanted, int losses);
/// Whether jobs that were lost with their node this often become dead letters.
bool is_lethal(int losses);
DeadLetter lethal_letter(Job job, const std::string& node);

}  // namespace covey::agents
