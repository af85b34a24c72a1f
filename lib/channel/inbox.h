#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

#include "covey/batch.h"
#include "covey/channel.h"

namespace covey {

/// The one ordered queue from the loop to the application's callbacks. Thread-safe.
class Inbox {
 public:
  /// When the inbox holds more than this, the application counts as behind until the inbox has
  /// shrunk to half of it.
  static constexpr std::size_t capacity = std::size_t{4} << 20;

  /// A batch of messages, or else anything that must keep its place among them.
  struct Item {
    Batch batch;
    std::function<void()> action;
    std::size_t bytes = 0;
  };

  /// `run_item` does what an item stands for. `caught_up` is called when the inbox ceases to be
  /// behind. Both are called with no lock held, and may not throw.
  Inbox(Delivery delivery, std::function<void(const Item&)> run_item,
        std::function<void()> caught_up);
  ~Inbox();

  /// Call this on the loop thread. With `Delivery::loop` the item runs at once.
  void push(Item&& item);
  /// Wakes whoever waits for items.
  void announce();
  bool behind() const { return behind_; }

  /// Runs the items that are queued, waiting until the deadline for the first.
  Status run(TimePoint deadline);
  int descriptor() const { return descriptor_; }
  /// Whether the calling thread is inside `run`, or inside an item.
  bool running_here() const { return runner_.load() == std::this_thread::get_id(); }

  /// Whether the calling thread is the one that called `run` last.
  bool ran_here_last() const { return last_runner_.load() == std::this_thread::get_id(); }
  bool never_ran() const { return last_runner_.load() == std::thread::id(); }

  /// Drops what is queued and refuses more.
  void close();
  bool closed() const { return closed_; }
  /// Returns once no other thread runs an item.
  void await_idle();

 private:
  void run_item(Item&& item, std::unique_lock<std::mutex>& lock);
  void show_readiness();

  const Delivery delivery_;
  const std::function<void(const Item&)> run_item_;
  const std::function<void()> caught_up_;
  int descriptor_ = -1;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Item> items_;
  std::size_t bytes_ = 0;
  bool readable_ = false;
  std::atomic<std::thread::id> last_runner_;
  // Written under the mutex.
  std::atomic<std::thread::id> runner_;
  std::atomic<bool> behind_ = false;
  std::atomic<bool> closed_ = false;
};

}  // namespace covey
