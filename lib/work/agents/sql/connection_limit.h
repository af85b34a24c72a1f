#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>

#include "covey/clock.h"

namespace covey::agents {

/// Makes callers take turns at a number of connections, in the order in which they came. The limit
/// gives way to slow statements, so that one agent's cannot hold up another's. Thread-safe.
class ConnectionLimit {
 public:
  /// Waits for the caller's turn, which lasts until this is destroyed.
  class Turn {
   public:
    explicit Turn(ConnectionLimit& limit);
    ~Turn();
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;

   private:
    ConnectionLimit& limit_;
  };

  /// Whenever no turn has begun for `patience`, one more caller may go beyond the limit.
  ConnectionLimit(int connections, Duration patience)
      : connections_(connections), patience_(patience) {}

  void raise(int more);

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  int connections_;
  const Duration patience_;
  int in_use_ = 0;
  std::uint64_t arrived_ = 0;  ///< How many callers have come so far.
  std::uint64_t begun_ = 0;    ///< How many of them have had their turn, or have it.
  TimePoint last_begun_;
};

}  // namespace covey::agents
