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

  /// Waits for the first result. Returns the token, or zero if another has the lock or the wait
  /// was stopped. Throws `CoordinationError`.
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
  bool told_late_ = false;
  TimePoint retry_at_;
  std::condition_variable changed_;
};

/// A channel's claims, and the thread that watches their leases. Each call of a claim's callback
/// gets a new thread, so that news of a loss waits neither behind a message nor behind another
/// claim.
class Locks : public std::enable_shared_from_this<Locks> {
 public:
  explicit Locks(std::shared_ptr<Calls> calls) : calls_(std::move(calls)) {}
  ~Locks();

  std::shared_ptr<Claim> open(Claim::Terms terms);
  /// Ends every claim. The holders are called only if `tell` is set, and never after a call
  /// without.
  void end(bool tell);
  /// After `end(false)`: waits for the callbacks that are running on other threads.
  void await_idle();
  /// Inside `on_elected`: when the lead ends, unless it is renewed. Elsewhere: never.
  static TimePoint end_of_lead_here();

 private:
  friend class Claim;
  using Guard = std::unique_lock<std::mutex>;

  void serve();
  /// Starts the claim's next callback, if one is due, and lowers `next` to when one may be.
  void serve_claim(const std::shared_ptr<Claim>& claim, TimePoint& next);
  void stand_again(Claim& claim, TimePoint& next);
  void start_callback(const std::shared_ptr<Claim>& claim, std::function<void()> callback);
  void run_callback(const std::shared_ptr<Claim>& claim, const std::function<void()>& callback);
  /// Returns at once if that callback is itself waiting for the caller.
  void await_callback(const std::shared_ptr<Claim>& claim, Guard& guard);
  void report(const std::string& text);

  const std::shared_ptr<Calls> calls_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::set<std::shared_ptr<Claim>> claims_;
  std::set<std::shared_ptr<Claim>> with_callbacks_;
  raft::Claims::Handle last_handle_ = 0;
  std::set<std::shared_ptr<Claim>> calling_;
  bool ended_ = false;
  bool silent_ = false;
  std::thread thread_;
};

}  // namespace covey::coordination
