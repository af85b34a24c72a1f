#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "covey/clock.h"
#include "covey/export.h"

namespace covey {

/// One record to work on. A plain value.
struct Job {
  std::string key;   ///< Names the record: UTF-8 without NUL, up to 1,000 bytes.
  std::string data;  ///< Whatever else the handler needs, up to 1 MiB.
  int attempt = 1;   ///< Set by the engine. Rises after each failure.
};

/// Which agent a call is for. Valid only during the call.
struct Criteria {
  std::string id;
  std::string node;
  std::map<std::string, std::string> parameters;  ///< The `agent.ID.parameter.*` keys.
  const std::atomic<bool>* stop = nullptr;

  /// Nobody waits for the result any more, so a long call should return or throw.
  bool cancelled() const { return stop != nullptr && stop->load(); }
};

/// An agent written in C++. Each function fails by throwing. A node's SQL or command keys take the
/// place of the function that they stand for.
struct Agent {
  /// Returns up to `limit` records after `last_key`, in order of key, each with a unique key. An
  /// empty result ends the pass.
  std::function<std::vector<Job>(const Criteria&, std::string_view last_key, std::size_t limit)>
      get_jobs;
  /// Called from several threads on several nodes, at least once for each job.
  std::function<void(const Criteria&, const Job&)> execute_job;
  /// Set this in place of `execute_job` to run a job batch at once; all its jobs succeed or none
  /// does. A batch that fails is halved, and each half tried, until the bad jobs fail alone.
  std::function<void(const Criteria&, std::span<const Job>)> execute_jobs;
  /// Set this if `get_jobs` neither claims nor removes the records that it returns. A replay calls
  /// it and runs only some of them, and so is refused without this promise.
  bool get_jobs_only_reads = false;
};

/// Describes an agent across the whole cluster. The figures are those of the latest pass.
/// A plain value.
struct AgentStatus {
  using WallTime = std::chrono::system_clock::time_point;

  std::string id;
  std::string queue;   ///< `group`, `store`, or the broker's URL without its password.
  std::string state;   ///< `idle`, `triggered`, `running`, `replaying`, `throttled` or `paused`.
  std::string holder;  ///< The node that has the lock, if any.
  std::string error;   ///< What holds the pass up, or ended it early.

  std::int64_t passes = 0;    ///< How many passes have begun so far.
  std::int64_t triggers = 0;  ///< The latest ticket that a manual trigger was given.
  std::int64_t served = 0;    ///< The latest ticket whose pass has ended.
  std::int64_t faulted = 0;   ///< The latest one whose pass ended early or left dead letters.

  std::int64_t done = 0;
  std::int64_t pending = 0;       ///< Queued, running, or waiting to be tried again.
  std::int64_t failed = 0;        ///< How many jobs became dead letters.
  std::int64_t dead_letters = 0;  ///< How many dead letters there are from all passes.
  std::int64_t done_here = 0;     ///< How many jobs this node has done since it started.
  double rate = 0;                ///< Jobs a second, over the whole pass.

  std::string last_key;
  std::optional<WallTime> last_fetch;
  std::optional<WallTime> next_trigger;
  /// How the lock holder spent the pass. It counts as executing while it waits for the workers.
  Duration fetching{}, posting{}, executing{};
  std::string bottleneck;  ///< The name of the longest of the three; empty before the first pass.
  /// Why no node takes jobs and until when, if throttles or time windows stop them all. The state
  /// is `throttled` while a pass waits for that.
  std::string throttled;
  double current_rate = 0;  ///< Jobs that ended a second, over the last five seconds.
  /// This node has not read the agent's state for some seconds, or not at all yet, so none of the
  /// figures can be relied on.
  bool stale = false;
};

/// A job that failed too often. A plain value.
struct DeadLetter {
  Job job;
  /// What went wrong. Further lines are the error output of a command or an HTTP handler.
  std::string error;
  std::string node;  ///< Where it last failed.
  std::chrono::system_clock::time_point time;
};

/// A node's agents. Thread-safe. An id that the node does not run is a `ConfigError`, and a call
/// that cannot reach the store throws `Error`.
class COVEY_API Agents {
 public:
  virtual ~Agents() = default;

  /// Returns each agent's status, in order of id. It may be up to a quarter of a second
  /// old. Never blocks.
  virtual std::vector<AgentStatus> status() const = 0;
  virtual AgentStatus status(const std::string& id) const = 0;
  /// Asks for a pass that begins after this call, and returns a ticket. That pass has ended once
  /// `AgentStatus::served` reaches the ticket.
  virtual std::int64_t trigger(const std::string& id) = 0;
  /// Pauses or resumes the agent on every node. Running jobs finish, and triggers are kept.
  virtual void set_paused(const std::string& id, bool paused) = 0;
  /// Returns the dead letters in order of key, from the first one after `after`. One call returns
  /// at most 1,000.
  virtual std::vector<DeadLetter> dead_letters(const std::string& id, const std::string& after,
                                               std::size_t limit) = 0;
  /// Asks for a pass that runs only those dead letters, or all if `keys` is empty, as far as
  /// `get_jobs` still finds their keys. Returns how many letters there were. See
  /// `Agent::get_jobs_only_reads`.
  virtual std::int64_t replay(const std::string& id, const std::vector<std::string>& keys) = 0;
  /// Removes those dead letters, or all if `keys` is empty, without running them. Returns how many
  /// there were. A later pass still runs any record that `get_jobs` finds.
  virtual std::int64_t dismiss(const std::string& id, const std::vector<std::string>& keys) = 0;
};

}  // namespace covey
