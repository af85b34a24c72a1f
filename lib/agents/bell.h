#pragma once

#include <condition_variable>
#include <mutex>

#include "covey/clock.h"

namespace covey::agents {

/// Wakes the one thread that waits on it. A ring is kept until it has been heard. Thread-safe.
class Bell {
 public:
  void ring() {
    const std::lock_guard lock(mutex_);
    rung_ = true;
    changed_.notify_one();
  }

  void wait(Duration patience) {
    std::unique_lock lock(mutex_);
    if (patience > Duration::zero()) changed_.wait_for(lock, patience, [&] { return rung_; });
    rung_ = false;
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  bool rung_ = false;
};

}  // namespace covey::agents
