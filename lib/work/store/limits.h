#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "store/instance.h"

// Limits on how many steps run at once and how often they start, over all nodes.
namespace covey::store {

/// At most `count` starts in any `period`. A count of zero is no limit.
struct Rate {
  std::int64_t count = 0;
  std::int64_t period_ms = 0;

  /// Such as `10/s` or `5/30m`. Empty for no limit.
  std::string text() const;
  bool operator==(const Rate&) const = default;
};

struct Limit {
  std::int64_t concurrency = 0;  ///< Zero for any number.
  Rate rate;
  bool paused = false;

  bool operator==(const Limit&) const = default;
};

/// The kind of rule whose id is a limit's name, and whose value is from `encode`.
inline constexpr const char* limit_rule = "limit";
/// The kind of rule whose id is a step's name, and whose value names the step's limits.
inline constexpr const char* step_limits_rule = "stepLimits";

/// A step's own limit has its name after this.
inline constexpr std::string_view step_limit_prefix = "step.";
/// The instances of a paused process wait as if for a limit, which has its name after this.
inline constexpr std::string_view process_limit_prefix = "process.";

std::string encode(const Limit& limit);
Limit decode_limit(const std::string& text);
/// Several limits' names are kept as one text, with a name on each line.
std::vector<std::string> split_limits(const std::string& names);

/// The limit in force: an operator's, or else the strictest that any node has declared.
Limit limit_in(const ClusterSettings& settings, const std::string& name, WallTime now);
/// The names of the settings that `limit_in` reads.
std::vector<std::string> limit_settings(const std::string& name);
/// The name of the setting that holds an operator's limit.
std::string override_setting(const std::string& name);

/// Removes an operator's values and pauses for the limits that no node declares any more.
void forget_unused_limits(ClusterSettings& settings);

/// How much of a limit is in use. It changes in the same transactions as the rows that it counts.
struct LimitUse {
  struct Starts {
    WallTime first = 0;
    WallTime last = 0;
    std::int64_t count = 0;
  };

  std::int64_t running = 0;
  std::int64_t waiting = 0;  ///< The rows that are `limited`.
  /// Those that were woken lately and have not started. Room is kept for them, but only for a
  /// moment, since their queue may be paused or their node gone.
  std::int64_t woken = 0;
  WallTime woken_at = 0;
  std::int64_t cancelled = 0;  ///< Steps that were cancelled, and may not have ended yet.
  WallTime cancelled_until = 0;
  WallTime cancelled_ms = 0;   ///< How far ahead that can be at most.
  double paced_until = 0;      ///< When the starts so far would have ended at an even pace.
  std::vector<Starts> starts;  ///< Those of the last period, in groups.

  /// Forgets what is too old to count.
  void expire(const Limit& limit, WallTime now);
  /// How many more steps may start now. Call `expire` first.
  std::int64_t room(const Limit& limit, WallTime now) const;
  /// How many of the waiting rows should be woken now.
  std::int64_t wakeable(const Limit& limit, WallTime now) const;
  void start(const Limit& limit, WallTime now);
};

std::string encode(const LimitUse& use);
LimitUse decode_limit_use(std::string_view bytes);

}  // namespace covey::store
