#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <string>

#include "covey/agent.h"
#include "runtime/triggers.h"

// What a cluster records about one agent.
namespace covey::agents {

/// The default value of a `SystemTime` means "never".
using runtime::SystemTime;

inline std::int64_t to_milliseconds(SystemTime time) {
  return time.time_since_epoch() / std::chrono::milliseconds(1);
}
inline SystemTime from_milliseconds(std::int64_t count) {
  return SystemTime(std::chrono::milliseconds(count));
}

/// Stands for a pass's database until its first page has been fetched.
inline constexpr const char* unknown_database = "?";
inline constexpr const char* database_changed =
    "the lock holder's database is not the one in which the pass began, so the pass ends here; the "
    "next one starts from the first key";
/// The error of a pass whose jobs wait although no worker has any.
inline constexpr const char* no_node_takes_jobs =
    "no node takes this agent's jobs: it needs one with threads above 0 that can run them";

/// These numbers are stored, so they must not change.
enum class Phase { idle = 0, running = 1, replaying = 2 };

/// What a pass knows of the lock holders that were lost during it. See `CrashWatch`.
struct CrashRecord {
  bool held = false;  ///< A lock holder runs the pass, and has not handed it over.
  int in_a_row = 0;   ///< How many were lost while the pass stood at `cursor`.
  std::string cursor;
  std::string running;  ///< The key of the only job that runs on the lock holder's node, if known.
  std::map<std::string, int> by_job;  ///< How many were lost while they ran only this key's job.

  bool operator==(const CrashRecord&) const = default;
};

/// What the lock holder saves of the latest pass. It is all that the next holder needs to carry on.
/// A ticket is the number of a manual trigger.
struct PassRecord : runtime::TriggerRecord {
  std::int64_t passes = 0;
  std::uint64_t id = 0;  ///< Unlike `passes`, this does not repeat in another store.
  Phase phase = Phase::idle;
  std::int64_t serving = 0;  ///< The latest ticket when the latest pass began.
  std::int64_t served = 0;   ///< The latest ticket whose pass has ended.
  std::int64_t faulted = 0;  ///< The latest ticket whose pass ended early or left dead letters.
  std::int64_t replays_served = 0;

  std::string queue;       ///< The `AgentSettings::queue_kind` of the lock holder.
  std::string query;       ///< The `query_digest` of the lock holder.
  std::string claim_name;  ///< With memory stores, the cluster's name in the jobs' database.
  /// The `jobs_database_identity` of the database that the pass fetches from, or
  /// `unknown_database`. It is empty for an agent without SQL, and in a pass that release 0.1
  /// began.
  std::string database;
  std::string cron;  ///< The `AgentSettings::schedule` of the lock holder with `cron_token`.
  std::int64_t cron_token = 0;
  std::string cursor;              ///< Every job up to this key is finished, or safe in the store.
  std::int64_t posted = 0;         ///< How many jobs all passes have posted. It only rises.
  std::int64_t posted_before = 0;  ///< How many of those do not count for this pass.
  std::int64_t pending = 0;
  /// The jobs that were pending at an earlier lock holder, and have not been posted again yet.
  std::int64_t to_refetch = 0;
  std::int64_t failed = 0;
  std::int64_t dead_letters = 0;
  Duration fetching{}, posting{}, executing{};
  int fetch_failures = 0;  ///< In a row.
  bool exhausted = false;  ///< Nothing more will be fetched in this pass.
  std::string error;
  CrashRecord crashes;

  SystemTime last_fetch;

  bool operator==(const PassRecord&) const = default;
};

struct AgentState {
  std::int64_t triggers = 0;  ///< Counts manual triggers, and so is the latest ticket.
  std::int64_t replays = 0;
  bool paused = false;
  /// The `store::Lease::holder` of the lock, which names one run of a node. Empty while it is free.
  std::string holder;
  std::int64_t token = 0;  ///< Zero while the lock is free.
  PassRecord record;
};

}  // namespace covey::agents
