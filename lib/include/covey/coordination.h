#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "covey/channel.h"
#include "covey/state_machine.h"

// Locks, elections, counters and a map, for a stack with RAFT. They stay right in a partition,
// because a majority of the voters decides each operation.
namespace covey {

namespace coordination {
class Claim;
class Gateway;
class Watcher;
}  // namespace coordination

/// An operation has no result. The text names the cause.
class COVEY_API CoordinationError : public Error {
 public:
  enum class Kind {
    refused,      ///< It had no effect, and trying again will not help.
    unavailable,  ///< It had no effect: no majority of the voters answered in time.
    /// It may have had its effect. It may also have it later, but not after a later write of this
    /// channel.
    uncertain,
    closed,  ///< The channel has closed or failed. A write that was under way is uncertain.
  };

  CoordinationError(Kind kind, const std::string& text) : Error(text), kind_(kind) {}
  Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

/// A plain value.
struct LockOptions {
  /// How long the lock outlives a holder that dies or is cut off: from 1 s to 24 h. The channel
  /// renews it.
  Duration lease = std::chrono::seconds(6);
  std::string value;  ///< What `Coordination::holder` shows to others, in at most 4096 bytes.
  /// The lease has run out, or the channel has failed. At least a tenth of the lease is left before
  /// anyone else can get the lock. It runs on a thread of its own, beside any other callback of the
  /// channel and of other locks.
  std::function<void()> on_lost;
  /// A stop ends the wait, and gives up the place in the queue: `try_lock` then gives none, and
  /// `lock` throws as `unavailable`. It does nothing to a lock that was given.
  std::stop_token stop;
};

/// A lock that this member was given. Destroying it unlocks. Thread-safe, except for moves.
class COVEY_API Lock {
 public:
  Lock(Lock&&) noexcept = default;
  Lock& operator=(Lock&& other) noexcept;
  ~Lock() { unlock(); }

  /// Greater than that of every earlier holder. Send it with each write to what the lock protects,
  /// and have that refuse a lower one: a holder can be paused right after `held`.
  std::uint64_t token() const { return token_; }
  /// As of this instant, by this process's own clock. Once false, it stays false.
  bool held() const { return valid_until() != TimePoint{}; }
  /// Nobody else gets the lock before then, unless it is unlocked or its channel closed. It moves
  /// on with each renewal. It is `TimePoint{}` if the lock is no longer held.
  TimePoint valid_until() const;
  /// Waits until the lock is no longer held. Returns false if the timeout passed first.
  bool await_loss(Duration timeout) const;
  /// Waits for a running `on_lost`, and up to 2 s for the voters. Later calls do nothing.
  void unlock() noexcept;

 private:
  friend class Coordination;
  Lock(std::shared_ptr<coordination::Claim> claim, std::uint64_t token)
      : claim_(std::move(claim)), token_(token) {}

  std::shared_ptr<coordination::Claim> claim_;
  std::uint64_t token_;
};

/// A plain value. The callbacks alternate, and run as `LockOptions::on_lost` does. `on_deposed`
/// waits for `on_elected` to return, so start the leader's work there, and do not run it there.
struct ElectionOptions {
  Duration lease = std::chrono::seconds(6);
  std::string value;  ///< Such as the address at which the leader serves.
  std::function<void(std::uint64_t token)> on_elected;
  std::function<void()> on_deposed;
};

/// This member's candidacy. The leader is whoever holds the lock of the election's name, and one
/// that loses it queues again. Destroying it resigns. Thread-safe, except for moves.
class COVEY_API Election {
 public:
  Election(Election&&) noexcept = default;
  Election& operator=(Election&& other) noexcept;
  ~Election() { resign(); }

  /// The fencing token, as of this instant. Zero unless this member leads.
  std::uint64_t token() const;
  bool leading() const { return token() != 0; }
  /// Ends the lead and the candidacy, without a call of `on_deposed`. Waits as `Lock::unlock` does.
  void resign() noexcept;

 private:
  friend class Coordination;
  explicit Election(std::shared_ptr<coordination::Claim> claim) : claim_(std::move(claim)) {}

  std::shared_ptr<coordination::Claim> claim_;
};

/// Who has a lock, or leads an election. A plain value.
struct Holder {
  MemberId member{};
  std::string name;
  std::string value;
  std::uint64_t token = 0;
};

/// A plain value.
struct MapChange {
  std::string key;
  std::optional<std::string> value;  ///< None if the key was removed.
  std::uint64_t revision = 0;        ///< Rises with each change of the map.
};

/// A plain value.
struct MapUpdate {
  /// Forget what earlier updates said: these are all the keys that there are. That is so at first,
  /// and when the watch has fallen too far behind.
  bool reset = false;
  std::vector<MapChange> changes;
};

/// Destroying it cancels.
class COVEY_API Watch {
 public:
  Watch(Watch&&) noexcept = default;
  Watch& operator=(Watch&& other) noexcept;
  ~Watch() { cancel(); }

  /// Waits for a callback that is running on another thread. None starts afterwards.
  void cancel() noexcept;

 private:
  friend class Coordination;
  explicit Watch(std::shared_ptr<coordination::Watcher> watcher) : watcher_(std::move(watcher)) {}

  std::shared_ptr<coordination::Watcher> watcher_;
};

/// A plain value.
struct Voter {
  std::string name;
  bool admitted = false;  ///< False until a member of that name has been given the log.
  bool present = false;   ///< The leader has heard from it lately.
  bool leader = false;
};

/// A channel's access to its group's voters. Copies are cheap, and may outlive the channel.
///
/// Any thread may call it, callbacks included, unless they run on the loop. Each operation takes
/// effect at one instant during its call, and once, however often Covey has to repeat it. If there
/// is no result by the timeout, it throws `CoordinationError`. Locks, counters and keys have
/// separate names.
class COVEY_API Coordination {
 public:
  /// Throws `ConfigError` if the channel's stack has no RAFT.
  explicit Coordination(Channel& channel, Duration timeout = std::chrono::seconds(30));

  /// Waits its turn, for as long as that takes. A lock is not re-entrant.
  [[nodiscard]] Lock lock(std::string_view name, LockOptions options = {}) const;
  /// None if others had the lock throughout `wait`.
  [[nodiscard]] std::optional<Lock> try_lock(std::string_view name, Duration wait = {},
                                             LockOptions options = {}) const;
  /// Returns at once.
  [[nodiscard]] Election campaign(std::string_view name, ElectionOptions options) const;
  std::optional<Holder> holder(std::string_view name) const;

  /// A counter starts at zero. `add` returns the new value.
  std::int64_t add(std::string_view counter, std::int64_t amount = 1) const;
  std::int64_t count(std::string_view counter) const;
  /// Returns false, and changes nothing, unless the counter had the expected value.
  [[nodiscard]] bool compare_and_set(std::string_view counter, std::int64_t expected,
                                     std::int64_t value) const;

  void put(std::string_view key, std::string_view value) const;
  std::optional<std::string> get(std::string_view key) const;
  /// Returns whether the key existed.
  bool remove(std::string_view key) const;
  /// Returns false, and changes nothing, unless the key had the expected value. For either value,
  /// none stands for a missing key.
  [[nodiscard]] bool compare_and_swap(std::string_view key,
                                      std::optional<std::string_view> expected,
                                      std::optional<std::string_view> value) const;
  std::map<std::string, std::string> list(std::string_view prefix) const;
  /// Reports the keys with that prefix, and then each change to them, in order and once.
  /// `on_update` runs as one of the channel's callbacks. It lags while the voters cannot be
  /// reached.
  [[nodiscard]] Watch watch(std::string_view prefix,
                            std::function<void(const MapUpdate&)> on_update) const;

  /// These two call `apply` and `query` of the voters' `StateMachine`, and return its result.
  std::string execute(std::string_view command) const;
  std::string query(std::string_view question) const;

  std::vector<Voter> voters() const;
  /// The member must be running, with its name in its own `members`. Returns once it votes.
  void add_voter(std::string_view name) const;
  /// Refused if no majority of the remaining voters is running.
  void remove_voter(std::string_view name) const;

 private:
  std::shared_ptr<coordination::Gateway> gateway_;
  Duration timeout_;
};

}  // namespace covey
