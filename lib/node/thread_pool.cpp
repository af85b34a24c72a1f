#include "node/thread_pool.h"

#include <pthread.h>

#include <system_error>
#include <utility>

namespace covey::node {

void ThreadPool::post(std::function<void()> task) {
  std::unique_lock lock(mutex_);
  if (stopped_) return;
  tasks_.push_back(std::move(task));
  try {
    if (tasks_.size() > idle_ && threads_.size() < most_) threads_.emplace_back([this] { work(); });
  } catch (const std::system_error&) {
    // At the system's limit on threads, the task waits for one of those that exist.
    if (threads_.empty()) throw;
  }
  lock.unlock();
  posted_.notify_one();
}

void ThreadPool::stop() {
  std::unique_lock lock(mutex_);
  stopped_ = true;
  std::vector<std::thread> threads = std::exchange(threads_, {});
  lock.unlock();
  posted_.notify_all();
  for (std::thread& thread : threads) thread.join();
}

void ThreadPool::work() {
  pthread_setname_np(pthread_self(), name_);
  std::unique_lock lock(mutex_);
  for (;;) {
    ++idle_;
    posted_.wait(lock, [&] { return stopped_ || !tasks_.empty(); });
    --idle_;
    if (stopped_) return;
    std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    std::exchange(task, {})();
    lock.lock();
  }
}

}  // namespace covey::node
