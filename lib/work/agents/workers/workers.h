#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <optional>

#include "agents/queues/job_queue.h"
#include "agents/workers/executor.h"

namespace covey::agents {

/// Keeps up to `threads` batches of one agent running on this node, and learns how many jobs make a
/// good batch.
class Workers {
 public:
  explicit Workers(Context& context);

  /// While not `open`, no job is started.
  void advance(bool open);
  /// Keeps the running batches from starting another job, without waiting for `advance`.
  void close() { open_ = false; }
  /// See `Engine::stop`. The call may be empty.
  runtime::StoreCall stop();
  void receive(const std::string& from, Body body) { consumer_->receive(from, std::move(body)); }

  bool any() const { return threads_ > 0; }
  bool running() const { return !running_.empty(); }
  /// Whether nothing runs, and every result has been recorded.
  bool idle() const { return running_.empty() && consumer_->idle(); }
  /// How many jobs have succeeded here.
  std::int64_t done() const { return done_; }
  /// Why they run no jobs, or empty.
  std::string trouble() const;

 private:
  using Running = std::list<Executor::Report>;

  void check_program();
  bool knows_source() const;
  bool may_start(const JobBatch& batch);
  void start(JobBatch batch);
  void finish(Executor::Report report);
  void adapt(std::size_t jobs, Duration busy);

  Context& context_;
  const std::size_t threads_;
  const std::unique_ptr<JobConsumer> consumer_;
  runtime::Calls calls_ = context_.calls();
  std::atomic<bool> open_ = false;
  std::optional<JobBatch> next_;  ///< It waits until `may_start` lets it.
  Running running_;               ///< Each belongs to a worker thread until that has ended.
  std::size_t batch_size_;
  TimePoint resting_until_;
  std::int64_t done_ = 0;
  /// Why a batch was cut short. It stands until a job has run here, or the pass has ended.
  std::string trouble_;
  std::string missing_program_;
};

}  // namespace covey::agents
