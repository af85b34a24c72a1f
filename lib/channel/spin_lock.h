#pragma once

#include <atomic>
#include <chrono>
#include <thread>

namespace covey {

/// A lock that one thread takes millions of times a second, and others seldom. Unlocking is a plain
/// store, where a mutex would wait for the holder's writes to reach memory.
class SpinLock {
 public:
  void lock() {
    for (int tries = 0; taken_.exchange(true, std::memory_order_acquire);) {
      while (taken_.load(std::memory_order_relaxed)) back_off(++tries);
    }
  }

  void unlock() { taken_.store(false, std::memory_order_release); }

 private:
  static constexpr int spins = 200;
  static constexpr int yields = 20;

  /// Yielding does not help a holder of lower priority, so a long wait ends in sleep.
  static void back_off(int tries) {
    if (tries > spins + yields) return std::this_thread::sleep_for(std::chrono::microseconds(50));
    if (tries > spins) std::this_thread::yield();
  }

  std::atomic<bool> taken_ = false;
};

}  // namespace covey
