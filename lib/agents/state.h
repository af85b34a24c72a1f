#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "covey/agent.h"

// What a cluster records about one agent.
namespace covey::agents {

using WallClock = std::chrono::system_clock;
/// The default value stands for never.
using WallTime = WallClock::time_point;

inline std::int64_t to_milliseconds(WallTime time) {
  return time.time_since_epoch() / std::chrono::milliseconds(1);
}
inline WallTime from_milliseconds(std::int64_t count) {
  return WallTime(std::chrono::milliseconds(count));
}

/// The numbers are stored.
enum class Phase { idle = 0, running = 1, replaying = 2 };

/// Written by the lock holder alone. It is all that the next holder needs to carry on.
struct Progress {
  std::int64_t passes = 0;
  Phase phase = Phase::idle;
  bool due = false;          ///< A trigger without a ticket waits for its pass.
  std::int64_t serving = 0;  ///< The ticket that the latest pass began with.
  std::int64_t served = 0;
  std::int64_t faulted = 0;
  std::int64_t replays_served = 0;

  std::string queue;        ///< The `AgentSettings::queue_kind` of the lock holder.
  std::string query;        ///< A digest of the keys that say what the cursor means.
  std::string claim_name;   ///< With memory stores, the cluster's name in the jobs' database.
  std::string cursor;       ///< Every job up to this key is finished, or safe in the store.
  std::int64_t posted = 0;  ///< Over all passes, so that it only rises.
  std::int64_t posted_before = 0;
  std::int64_t pending = 0;
  std::int64_t failed = 0;
  std::int64_t dead_letters = 0;
  Duration fetching{}, posting{}, executing{};
  int fetch_failures = 0;  ///< In a row.
  bool exhausted = false;  ///< Nothing more will be fetched in this pass.
  std::string error;

  WallTime last_fetch;
  WallTime interval_fired;
  WallTime cron_fired;
  WallTime next_trigger;

  bool operator==(const Progress&) const = default;
};

struct State {
  std::int64_t triggers = 0;  ///< Counts manual triggers, which makes it their ticket.
  std::int64_t replays = 0;
  bool paused = false;
  std::string holder;      ///< A node's name; empty while the lock is free.
  std::int64_t token = 0;  ///< Zero while the lock is free.
  Progress progress;
};

/// What any node may ask of the record.
struct Order {
  /// The numbers go on the wire.
  enum Kind { look = 0, trigger = 1, pause = 2, resume = 3, list = 4, replay = 5 };

  Kind kind = look;
  std::string after;  ///< For `list`, with `limit`.
  std::size_t limit = 0;
  std::vector<std::string> keys;  ///< For `replay`; none stands for all.
};

struct Answer {
  State state;  ///< After the order.
  std::vector<DeadLetter> letters;
  std::int64_t count = 0;  ///< Of the letters that will be replayed.
};

}  // namespace covey::agents
