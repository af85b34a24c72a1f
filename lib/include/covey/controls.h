#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "covey/export.h"
#include "covey/instances.h"

namespace covey {

enum class PauseKind { queue, process, limit, intake, schedule };
inline constexpr std::array pause_kinds{PauseKind::queue, PauseKind::process, PauseKind::limit,
                                        PauseKind::intake, PauseKind::schedule};

COVEY_API std::string_view to_string(PauseKind kind);

struct PauseStatus {
  PauseKind kind{};
  std::string name;
  std::string node;                 ///< Set for a queue that is paused on one node.
  std::optional<WallTime> until;    ///< Absent if it lasts until it is resumed.
  std::vector<std::string> except;  ///< The nodes on which a queue has been resumed all the same.
};

struct LimitStatus {
  std::string name;              ///< A step's own limit is named `step.NAME`.
  std::int64_t concurrency = 0;  ///< Zero for any number.
  std::string rate;              ///< Such as `10/s`. Empty for any.
  std::vector<std::string> steps;
  std::int64_t running = 0;
  std::int64_t waiting = 0;
  bool overridden = false;  ///< An operator's values are in force, and not the nodes'.
  bool paused = false;
};

/// An order key that cannot go on, since its present instance has halted or was interrupted.
struct HeldKey {
  std::string order_key;
  InstanceId instance = 0;
  std::string process;
  InstanceState state = InstanceState::halted;
  std::int64_t behind = 0;  ///< How many wait for it.
};

/// A signal that no instance has taken yet.
struct SignalStatus {
  std::int64_t id = 0;
  std::string key;
  std::int64_t bytes = 0;
  WallTime sent;
};

/// The instances of one process that are in one state and not finished.
struct UnfinishedCount {
  std::string process;
  InstanceState state = InstanceState::waiting;
  /// For `waiting`: `thread`, `order`, `limit` (or a pause), or `event` (a time or a signal).
  std::string waits_for;
  std::int64_t count = 0;
  WallTime unchanged_since;  ///< The earliest of their last changes.
  WallTime first_submitted;
  std::int64_t failed = 0;  ///< Those whose last step has failed.
};

/// What one node has done with one process since it started.
struct ProcessCounters {
  /// The upper bounds of `durations`, in seconds.
  static constexpr std::array<double, 12> bounds{0.01, 0.1, 0.5, 1,    5,     15,
                                                 60,   300, 900, 3600, 21600, 86400};

  std::uint64_t completed = 0;
  std::uint64_t halted = 0;
  std::uint64_t failed_steps = 0;  ///< Those that are retried too.
  /// The completed instances, by their time since submission. The last is for longer ones.
  std::array<std::uint64_t, bounds.size() + 1> durations{};
  double seconds = 0;  ///< The sum of those times.
};

/// What decides, for the whole cluster, when instances run: pauses, limits, order keys and signals.
/// Thread-safe. Its methods throw as those of `Node` do.
class COVEY_API Controls {
 public:
  virtual ~Controls() = default;

  /// Pauses a process, limit, intake or schedule, for `time` if that is set. It needs a shared
  /// store. Steps that have begun go on. For a queue, see `Node::pause_queue`.
  virtual void pause(PauseKind kind, const std::string& name,
                     std::optional<Duration> time = {}) = 0;
  /// Returns whether it was paused.
  virtual bool resume(PauseKind kind, const std::string& name) = 0;
  virtual std::vector<PauseStatus> pauses() = 0;

  virtual std::vector<LimitStatus> limits() = 0;
  /// Puts values in force in place of the nodes'. One that is absent stays as it is. A concurrency
  /// of zero, or the rate `none`, lifts that part of the limit.
  virtual void set_limit(const std::string& name, std::optional<std::int64_t> concurrency,
                         const std::optional<std::string>& rate) = 0;
  /// Goes back to the values that the running nodes' settings give.
  virtual void reset_limit(const std::string& name) = 0;

  /// Returns the first 1,000, by the id of the instance that holds each back.
  virtual std::vector<HeldKey> held_keys() = 0;

  /// Gives `data` to the first instance that awaits the key, and returns its id. If none does, the
  /// signal is kept for the next, and the result is zero.
  virtual InstanceId signal(const std::string& key, Bytes data = {}) = 0;
  /// Returns the kept signals in order of id.
  virtual std::vector<SignalStatus> signals(const InstancePage& page = {}) = 0;
  /// Removes the oldest kept signal with this key, and returns whether there was one.
  virtual bool discard_signal(const std::string& key) = 0;

  /// Takes time in proportion to the unfinished instances.
  virtual std::vector<UnfinishedCount> unfinished() = 0;
  /// This node's own, by process.
  virtual std::map<std::string, ProcessCounters> counters() = 0;
};

}  // namespace covey
