#pragma once

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace covey::node {

/// Runs tasks in the order given, on threads that it starts as they are needed. Thread-safe.
class ThreadPool {
 public:
  /// With one thread, each task ends before the next begins.
  ThreadPool(const char* name, std::size_t limit) : name_(name), most_(limit) {}
  ~ThreadPool() { stop(); }
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  /// The task must not throw. Does nothing after `stop`.
  void post(std::function<void()> task);
  /// Drops the tasks that have not begun, and waits for the others.
  void stop();

 private:
  void work();

  const char* name_;
  const std::size_t most_;
  std::mutex mutex_;
  std::condition_variable posted_;
  std::deque<std::function<void()>> tasks_;
  std::vector<std::thread> threads_;
  std::size_t idle_ = 0;
  bool stopped_ = false;
};

}  // namespace covey::node
