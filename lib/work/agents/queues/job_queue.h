#pragma once

#include <memory>
#include <optional>
#include <string>
#include <unordered_set>
#include <vector>

#include "agents/context.h"

// A queue carries an agent's jobs from the lock holder to the workers of every node, at least once
// each, and tries failed ones again. Each kind is a producer and a consumer. Both run on the loop,
// never block, and repeat by themselves what an outage stops.
namespace covey::agents {

using Keys = std::vector<std::string>;
using KeySet = std::unordered_set<std::string>;

/// Consecutive jobs of a pass.
struct Post {
  std::vector<Job> jobs;
  std::string after;        ///< A fetch that starts after this key finds these jobs again.
  std::string through;      ///< The key from which the pass goes on.
  std::int64_t posted = 0;  ///< The value of `PassRecord::posted` once these are counted.
  std::uint64_t pass = 0;   ///< The `PassRecord::id`.
};

struct QueueReport {
  std::int64_t pending = 0;
  std::int64_t delayed = 0;  ///< Of those, how many wait for a retry.
  std::int64_t running = 0;  ///< How many the next lock holder would run a second time.
  /// If the queue's jobs are lost with this lock holder, the next one must fetch after this key.
  std::optional<std::string> refetch_after;
  std::vector<DeadLetter> dead;  ///< The new dead letters, which the caller must save.
  std::string error;
  bool claimed = false;  ///< A worker has jobs of the store's queue, which `running` leaves out.
};

/// The lock holder's side of a queue. It lasts as long as the lock.
class JobProducer {
 public:
  virtual ~JobProducer() = default;

  /// Calls `done`, perhaps at once, when the jobs count as pending. One post at a time.
  virtual void post(Post post, runtime::Action done) = 0;
  /// Makes due retries and the jobs of dead nodes available again. If `hold` is set, it need not
  /// hand out any more jobs. Returns nothing until it knows what the queue holds.
  virtual std::optional<QueueReport> advance(bool hold) = 0;
  /// Calls `done`, perhaps at once, with the keys of the pending jobs.
  virtual void list_unfinished(std::function<void(Keys)> done) = 0;
  virtual void receive(const std::string& from, const Body& body) = 0;
};

/// The side of a queue from which one node's workers take.
class JobConsumer {
 public:
  struct Demand {
    /// While false, this node takes nothing, and gives back what it has not started.
    bool open = false;
    std::size_t idle_workers = 0;
    std::size_t batch_size = 1;
  };

  virtual ~JobConsumer() = default;

  /// Asks for as many batches as the idle workers can take.
  virtual void advance(const Demand& demand) = 0;
  /// Returns a job batch that has arrived, if there is one.
  virtual std::optional<JobBatch> take(std::size_t batch_size) = 0;
  /// Reports the result of a job batch. Call it for every batch that was taken.
  virtual void settle(JobBatch batch, BatchResult result) = 0;
  /// Whether every result has reached where it is recorded, and no batch waits here.
  virtual bool idle() const = 0;
  virtual void receive(const std::string& from, Body body) = 0;
  /// For a node that stops, once its workers have ended and their batches are settled: returns the
  /// call, if one is needed, that records the results and frees this node's other jobs.
  virtual runtime::StoreCall last_call() { return {}; }
  /// Why it gets no jobs, or empty.
  virtual std::string trouble() const { return {}; }
};

/// One kind of queue.
struct QueueKind {
  std::unique_ptr<JobProducer> (*producer)(Context& context, std::int64_t token);
  std::unique_ptr<JobConsumer> (*consumer)(Context& context);
};

QueueKind group_queue();
QueueKind store_queue();
QueueKind broker_queue();

inline QueueKind queue_for(const AgentSettings& settings) {
  if (settings.queue == "group") return group_queue();
  return settings.queue == "store" ? store_queue() : broker_queue();
}

}  // namespace covey::agents
