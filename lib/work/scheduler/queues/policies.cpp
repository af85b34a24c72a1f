#include "scheduler/queues/policies.h"

#include <algorithm>

#include "scheduler/settings.h"

namespace covey::scheduler {
namespace {

/// The eligible queue that passes `test` with the lowest `rank`, or null.
template <typename Test, typename Rank>
const QueueState* best_queue(std::span<const QueueState> queues, Test test, Rank rank) {
  const QueueState* best = nullptr;
  for (const QueueState& queue : queues) {
    if (queue.eligible && test(queue) && (best == nullptr || rank(queue) < rank(*best))) {
      best = &queue;
    }
  }
  return best;
}

bool any_queue(const QueueState& /*queue*/) {
  return true;
}

/// First come, first served, over all queues.
class BasicPolicy final : public SchedulingPolicy {
 public:
  int next_queue(std::span<const QueueState> queues, int /*max_threads*/) override {
    return best_queue(queues, any_queue, [](const QueueState& q) { return -q.oldest; })->number;
  }
};

/// Each busy queue gets its share of the threads, rounded down. The remaining threads are given out
/// by stride scheduling, so that the shares hold over time even with one thread.
class FairSharePolicy final : public SchedulingPolicy {
 public:
  int next_queue(std::span<const QueueState> queues, int max_threads) override {
    const QueueState* queue = starving(queues);
    if (queue == nullptr) queue = below_share(queues, max_threads);
    if (queue == nullptr) queue = next_in_stride(queues);
    return queue->number;
  }

 private:
  static const QueueState* starving(std::span<const QueueState> queues) {
    return best_queue(
        queues, [](const QueueState& q) { return q.unserved > q.max_wait; },
        [](const QueueState& q) { return q.max_wait - q.unserved; });
  }

  static const QueueState* below_share(std::span<const QueueState> queues, int max_threads) {
    double total = 0;
    for (const QueueState& q : queues) total += q.waiting > 0 || q.running > 0 ? q.allocation : 0;
    return best_queue(
        queues,
        [&](const QueueState& q) {
          return q.allocation > 0 && (q.running + 1) * total <= 1.0 * max_threads * q.allocation;
        },
        [](const QueueState& q) { return (q.running + 1.0) / q.allocation; });
  }

  const QueueState* next_in_stride(std::span<const QueueState> queues) {
    const auto pass = [&](const QueueState& q) { return std::max(pass_.of(q.number), clock_); };
    const QueueState* queue =
        best_queue(queues, [](const QueueState& q) { return q.allocation > 0; }, pass);
    if (queue == nullptr) {
      return best_queue(queues, any_queue, [](const QueueState& q) { return -q.oldest; });
    }
    const auto cost = std::max<Duration>(queue->average_run, std::chrono::microseconds(100));
    clock_ = pass(*queue);
    pass_.of(queue->number) = clock_ + static_cast<double>(cost.count()) / queue->allocation;
    return queue;
  }

  PerQueue<double> pass_;
  double clock_ = 0;  // An idle queue saves up no credit: it starts again from here.
};

}  // namespace

std::shared_ptr<SchedulingPolicy> builtin_policy(std::string_view name) {
  name.remove_prefix(name.rfind('.') + 1);
  if (name == fair_share_policy) return std::make_shared<FairSharePolicy>();
  if (name == basic_policy) return std::make_shared<BasicPolicy>();
  return nullptr;
}

}  // namespace covey::scheduler
