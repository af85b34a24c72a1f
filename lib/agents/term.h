#pragma once

#include <optional>
#include <vector>

#include "agents/pass.h"
#include "agents/timers.h"

namespace covey::agents {

/// One node's time with an agent's lock: it turns triggers into passes, one after the other, and
/// keeps the ledger up to date. Not thread-safe.
class Term {
 public:
  /// Carries on from `progress`. `starting` triggers the agent unless a pass is under way.
  Term(Parts parts, std::int64_t token, Progress progress, bool starting);
  ~Term();
  Term(const Term&) = delete;
  Term& operator=(const Term&) = delete;

  std::int64_t token() const { return token_; }

  /// Returns how long nothing needs doing unless the bell rings, or nothing if the lock should be
  /// given up. Throws `store::Fenced`. After `store::Unreachable`, call it again.
  std::optional<Duration> step(const State& state, const std::optional<Objection>& objection);
  /// Hands nothing more out. Returns true once the next holder can carry on without repeating a
  /// job.
  bool wind_down();

 private:
  void resume_pass();
  void tend(bool hold);
  void begin_pass(const State& state);
  void abort_pass(const std::string& error);
  void end_pass();
  void save();

  Parts parts_;
  const std::int64_t token_;
  Progress progress_;
  Progress saved_;
  Timers timers_;
  std::optional<Pass> pass_;
  bool spent_ = false;      ///< Jobs of an aborted pass may be out, which only a new token voids.
  bool leftovers_ = false;  ///< Jobs that were left in the store's queue run before all else.
  Backlog backlog_;
  std::vector<DeadLetter> unsaved_;
  TimePoint accounted_ = Clock::now();
  TimePoint next_tend_;
  TimePoint next_save_;
};

}  // namespace covey::agents
