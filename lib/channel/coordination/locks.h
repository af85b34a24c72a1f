#pragma once

#include <thread>

#include "channel/coordination/calls.h"
#include "covey/coordination.h"

namespace covey::coordination {

class Locks;

/// The application's side of a claim on a lock. It checks the lease against the clock itself, since
/// the loop may not have run since the process was frozen. Thread-safe.
class Claim : public std::enable_shared_from_this<Claim> {
 public:
  struct Terms {
    std::string lock;
    LockOptions options;
    bool wait = true;
    TimePoint wait_until = TimePoint::max();
    TimePoint deadline = TimePoint::max();
    /// If set, this is a candidacy: it is called for each grant, and the claim is made anew after
    /// each loss.
    std::function<void(std::uint64_t token)> on_granted;
  };
  struct Grant {
    std::uint64_t token = 0;
    TimePoint until;
  };

  Claim(std::shared_ptr<Locks> locks, Terms terms)
      : locks_(std::move(locks)), terms_(std::move(terms)) {}

  /// Waits for the first result. Returns the token, or zero if another has the lock. Throws
  /// `CoordinationError`.
  std::uint64_t await_grant();
  /// All zero unless the lock is held.
  Grant grant();
  bool await_loss(TimePoint deadline);
  void release();

 private:
  friend class Locks;
  enum class Phase { waiting, held, lost, failed, released };

  // These need the mutex of `locks_`.
  void send();
  void take(const raft::ClaimReport& report);
  void check_lease();
  void enter(Phase phase);

  const std::shared_ptr<Locks> locks_;
  const Terms terms_;
  raft::Claims::Handle handle_ = 0;
  Phase phase_ = Phase::waiting;
  Grant grant_;
  raft::wire::Outcome failure_;
  bool told_granted_ = false;  ///< The application thinks that it holds the lock.
  TimePoint retry_at_;
  std::condition_variable changed_;
};

/// A channel's claims, and the thread that runs their callbacks. They have a thread of their own so
/// that news of a loss never waits behind a message.
class Locks : public std::enable_shared_from_this<Locks> {
 public:
  explicit Locks(std::shared_ptr<Calls> calls) : calls_(std::move(calls)) {}
  ~Locks();

  std::shared_ptr<Claim> open(Claim::Terms terms);
  /// Ends every claim. The holders are called only if `tell` is set, and never after a call
  /// without.
  void end(bool tell);
  /// After `end(false)`: waits for a callback that is running on another thread.
  void await_idle();

 private:
  friend class Claim;
  using Guard = std::unique_lock<std::mutex>;

  void serve();
  /// Runs the claim's next callback, if one is due. Otherwise it lowers `next` to when one may be.
  bool serve_claim(const std::shared_ptr<Claim>& claim, Guard& guard, TimePoint& next);
  void call(const Claim& claim, Guard& guard, const std::function<void()>& callback);
  bool on_own_thread() const { return thread_.get_id() == std::this_thread::get_id(); }

  const std::shared_ptr<Calls> calls_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::set<std::shared_ptr<Claim>> claims_;
  std::set<std::shared_ptr<Claim>> with_callbacks_;
  raft::Claims::Handle last_handle_ = 0;
  const Claim* calling_ = nullptr;
  bool ended_ = false;
  bool silent_ = false;
  std::thread thread_;
};

}  // namespace covey::coordination
