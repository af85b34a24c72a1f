#include "transports/helper_threads.h"

#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

namespace covey {

struct HelperThreads::Shared {
  static constexpr int most_threads = 64;
  static constexpr std::chrono::milliseconds grace{250};

  void work() {
    std::unique_lock lock(mutex);
    while (!abandoned && !jobs.empty()) {
      auto [job, finished] = std::move(jobs.front());
      jobs.pop_front();
      lock.unlock();
      job();
      job = nullptr;
      lock.lock();
      if (!abandoned) finished();
    }
    --threads;
    idle.notify_all();
  }

  std::mutex mutex;
  std::condition_variable idle;
  std::deque<std::pair<std::function<void()>, std::function<void()>>> jobs;
  int threads = 0;
  bool abandoned = false;
};

HelperThreads::HelperThreads() : shared_(std::make_shared<Shared>()) {}

HelperThreads::~HelperThreads() {
  std::unique_lock lock(shared_->mutex);
  shared_->idle.wait_for(lock, Shared::grace, [&] { return shared_->threads == 0; });
  shared_->abandoned = true;
  shared_->jobs.clear();
}

void HelperThreads::run(std::function<void()> job, std::function<void()> finished) {
  const std::lock_guard lock(shared_->mutex);
  shared_->jobs.emplace_back(std::move(job), std::move(finished));
  if (shared_->threads == Shared::most_threads) return;
  try {
    std::thread([shared = shared_] { shared->work(); }).detach();
    ++shared_->threads;
  } catch (const std::system_error&) {
    return;  // Out of threads: the job stays queued for the next one that is free or starts.
  }
}

}  // namespace covey
