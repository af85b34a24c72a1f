#include "runtime/worker_pool.h"

#include <pthread.h>

#include <asio/executor_work_guard.hpp>
#include <asio/io_context.hpp>
#include <asio/post.hpp>
#include <asio/strand.hpp>
#include <condition_variable>
#include <latch>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

namespace covey::runtime {
namespace {

constexpr Duration abandon_after = std::chrono::seconds(2);

}  // namespace

/// Asio queues the tasks. Its own thread pool has a fixed size, so this only counts how many
/// threads are needed, and adds them.
class WorkerPool::State : public std::enable_shared_from_this<State> {
 public:
  explicit State(int sequences) : queued_in_sequence_(sequences) {
    for (int i = 0; i < sequences; ++i) strands_.push_back(asio::make_strand(queue_));
  }

  /// A negative `sequence` stands for none.
  void post(int sequence, AtStop at_stop, Action task) {
    const std::lock_guard lock(mutex_);
    if (stopped_) return;
    if (sequence < 0 || queued_in_sequence_[sequence]++ == 0) ++threads_needed_;
    if (std::cmp_less(threads_.size(), threads_needed_)) add_thread();
    auto handler = [this, sequence, at_stop, task = std::move(task)]() mutable {
      run(sequence, at_stop, task);
    };
    sequence < 0 ? asio::post(queue_, std::move(handler))
                 : asio::post(strands_[sequence], std::move(handler));
  }

  void stop() {
    std::unique_lock lock(mutex_);
    stopped_ = true;
    queue_.stop();
    ended_.wait(lock, [&] { return running(AtStop::wait) == 0; });
    const bool all_ended = ended_.wait_for(
        lock, abandon_after, [&] { return threads_.empty() || running(AtStop::abandon) == 0; });
    std::vector<std::thread> threads = std::exchange(threads_, {});
    lock.unlock();
    for (std::thread& thread : threads) all_ended ? thread.join() : thread.detach();
  }

 private:
  int& running(AtStop at_stop) { return at_stop == AtStop::wait ? awaited_ : abandonable_; }

  void add_thread() {
    try {
      threads_.emplace_back([self = shared_from_this()] {
        pthread_setname_np(pthread_self(), "covey-worker");
        self->queue_.run();
      });
    } catch (const std::system_error&) {
      // At the system's limit on threads, the task waits for one of those that exist.
      if (threads_.empty()) throw;
    }
  }

  void run(int sequence, AtStop at_stop, Action& task) {
    std::unique_lock lock(mutex_);
    if (stopped_) return;
    ++running(at_stop);
    lock.unlock();
    std::exchange(task, {})();
    lock.lock();
    --running(at_stop);
    if (sequence < 0 || --queued_in_sequence_[sequence] == 0) --threads_needed_;
    if (stopped_) ended_.notify_all();
  }

  asio::io_context queue_;
  asio::executor_work_guard<asio::io_context::executor_type> keep_running_{queue_.get_executor()};
  std::vector<asio::strand<asio::io_context::executor_type>> strands_;
  std::mutex mutex_;
  std::condition_variable ended_;
  std::vector<std::thread> threads_;
  std::vector<int> queued_in_sequence_;
  int threads_needed_ = 0;
  int awaited_ = 0;
  int abandonable_ = 0;
  bool stopped_ = false;
};

WorkerPool::WorkerPool(int sequences)
    : state_(std::make_shared<State>(0)), sequences_(std::make_shared<State>(sequences)) {}

WorkerPool::~WorkerPool() {
  stop();
}

void WorkerPool::post(Action task, AtStop at_stop) {
  state_->post(-1, at_stop, std::move(task));
}

void WorkerPool::post_in_sequence(int sequence, Action task) {
  sequences_->post(sequence, AtStop::wait, std::move(task));
}

void WorkerPool::run_together(const std::vector<Action>& actions) const {
  struct Shared {
    explicit Shared(std::size_t count) : ended(static_cast<std::ptrdiff_t>(count)) {}
    std::atomic<std::size_t> next{0};
    std::latch ended;
  };
  const auto shared = std::make_shared<Shared>(actions.size());
  // The caller takes what no other thread does, as when the pool is stopping.
  const auto work = [shared, count = actions.size(), &actions] {
    for (std::size_t i = shared->next++; i < count; i = shared->next++) {
      actions[i]();
      shared->ended.count_down();
    }
  };
  for (std::size_t i = 1; i < actions.size(); ++i) state_->post(-1, AtStop::wait, work);
  work();
  shared->ended.wait();
}

void WorkerPool::stop() {
  state_->stop();
  sequences_->stop();
}

}  // namespace covey::runtime
