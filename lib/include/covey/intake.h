#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "covey/instances.h"

// Intakes start an instance for each file in a folder, and schedules one for each tick of a cron
// expression. Both are configured with keys; docs/intake.md has the rules.
namespace covey {

/// Where a status comes from.
enum class Reading {
  from_store,  ///< The call waits for the store, and throws `Unavailable` without it.
  last_known,  ///< The node's own copy, which is renewed four times a second.
};

/// One intake, over the whole cluster. A plain value.
struct IntakeStatus {
  /// A running node that watches the intake's folder.
  struct Watcher {
    std::string node;
    std::string folder;
    std::int64_t pending = 0;
    std::string error;
  };

  std::string id;
  std::string folder;  ///< If the nodes have different paths, all of them.
  std::string pattern;
  std::string process;
  std::string order_key;
  std::int64_t taken = 0;
  std::int64_t rejected = 0;
  std::int64_t pending = 0;  ///< Files that match, and are still in the folder.
  std::int64_t ignored = 0;  ///< Files that the pattern leaves out, or that have temporary names.
  std::optional<WallTime> last_taken;
  std::string last_rejection;  ///< The file's name and the reason.
  bool paused = false;
  std::string error;  ///< What keeps any node from its files, and where nodes disagree.
  std::vector<Watcher> nodes;
};

/// One schedule, over the whole cluster. A plain value.
struct ScheduleStatus {
  std::string id;
  std::string cron;
  std::string zone;
  std::string process;
  std::string order_key;
  std::string missed;   ///< `once`, `skip` or `all`.
  std::string overlap;  ///< `allow` or `skip`.
  std::optional<WallTime> next;
  std::optional<WallTime> last;  ///< The tick of `last_instance`, or when an operator ran it.
  InstanceId last_instance = 0;
  std::int64_t started = 0;
  std::int64_t skipped = 0;
  std::string last_skip;  ///< Why the latest skipped tick was skipped.
  bool paused = false;
  std::string error;
};

/// The intakes of all running nodes. Thread-safe.
class COVEY_API Intakes {
 public:
  virtual ~Intakes() = default;

  /// Returns them in order of id.
  virtual std::vector<IntakeStatus> status(Reading reading = Reading::from_store) const = 0;
};

/// The schedules of all running nodes. Thread-safe.
class COVEY_API Schedules {
 public:
  virtual ~Schedules() = default;

  /// Returns them in order of id.
  virtual std::vector<ScheduleStatus> status(Reading reading = Reading::from_store) const = 0;
  /// Starts an instance now, even if the schedule is paused or its last instance still runs. Throws
  /// `ConfigError` if there is no such schedule, and otherwise as `Node::submit` does.
  virtual InstanceId run(const std::string& id) = 0;
};

}  // namespace covey
