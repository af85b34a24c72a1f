#include "scheduler/queues/run_queues.h"

#include <algorithm>

#include "scheduler/queues/policies.h"

namespace covey::scheduler {
namespace {

using RunSeconds = std::chrono::duration<double>;

/// The mean run time covers about this many recent runs.
constexpr int run_samples = 32;
/// An idle queue forgets its run time after this, since its next work may be of another kind.
constexpr Duration run_memory = std::chrono::seconds(10);

}  // namespace

RunQueues::RunQueues(const Settings& settings)
    : settings_(settings),
      fair_share_(builtin_policy(fair_share_policy)),
      policy_(settings.policy ? settings.policy : fair_share_) {}

void RunQueues::push(LocalInstance& instance, TimePoint now) {
  Queue& queue = queues_.of(instance.row.queue);
  if (queue.instances.empty()) {
    if (run_seconds(instance.row.queue, now) == 0) queue.samples = 0;
    queue.served = now;
  }
  queue.instances.push_back(&instance);
  queue.weight += instance.row.weight;
}

LocalInstance* RunQueues::front(int queue) const {
  const auto& instances = queues_.of(queue).instances;
  return instances.empty() ? nullptr : instances.front();
}

void RunQueues::pop(int queue) {
  auto& instances = queues_.of(queue).instances;
  queues_.of(queue).weight -= instances.front()->row.weight;
  instances.pop_front();
}

void RunQueues::take_from_back(int queue,
                               const std::function<bool(LocalInstance&, QueuePosition)>& take,
                               QueuePosition last) {
  auto& instances = queues_.of(queue).instances;
  for (auto at = instances.rbegin(); at != instances.rend(); ++at) {
    const int weight = (*at)->row.weight;
    QueuePosition without = last;
    --without.backlog;
    if (!settings_.queues.of(queue).stopped()) without.node_weight -= weight;
    if (!take(**at, without)) continue;
    last = without;
    queues_.of(queue).weight -= weight;
    *at = nullptr;
  }
  std::erase(instances, nullptr);
}

int RunQueues::acquire_thread(TimePoint now) {
  if (busy_ >= settings_.threads || empty()) return 0;
  PerQueue<QueueState> states;
  for (int number = 1; number <= queue_count; ++number) {
    const Queue& queue = queues_.of(number);
    const QueueSettings& limits = settings_.queues.of(number);
    QueueState& state = states.of(number);
    const auto startable = static_cast<std::size_t>(ready(number));
    state = {number, false, startable, queue.running, limits.allocation, limits.max_wait};
    state.average_run = std::chrono::round<Duration>(RunSeconds(run_seconds(number, now)));
    if (startable == 0) continue;
    state.eligible = free_threads(number) > 0;
    state.oldest = now - queue.instances.front()->queued_at;
    state.unserved = now - queue.served;
  }
  if (std::ranges::none_of(states, &QueueState::eligible)) return 0;
  const std::span<const QueueState> all(states.data(), states.size());
  int number = policy_->next_queue(all, settings_.threads);
  if (number == DistributionPolicy::fair_share)
    number = fair_share_->next_queue(all, settings_.threads);
  if (number < 1 || number > queue_count || !states.of(number).eligible) return 0;
  queues_.of(number).served = now;
  ++queues_.of(number).running;
  ++busy_;
  return number;
}

void RunQueues::release_thread(int queue) {
  --queues_.of(queue).running;
  --busy_;
}

void RunQueues::record_run(int number, Duration time, std::size_t instances, TimePoint now) {
  Queue& queue = queues_.of(number);
  queue.samples = std::min(queue.samples + 1, run_samples);
  const double each = RunSeconds(time).count() / static_cast<double>(instances);
  queue.mean_run += (each - queue.mean_run) / queue.samples;
  queue.sampled = now;
}

bool RunQueues::empty() const {
  return std::ranges::all_of(queues_, [](const Queue& queue) { return queue.instances.empty(); });
}

std::int64_t RunQueues::weight() const {
  std::int64_t weight = running_weight_;
  for (int queue = 1; queue <= queue_count; ++queue) {
    if (!settings_.queues.of(queue).stopped()) weight += queues_.of(queue).weight;
  }
  return weight;
}

QueueLoad RunQueues::load(int number, TimePoint now) const {
  const int running = queues_.of(number).running;
  const int free = free_threads(number);
  return {waiting(number) - free, std::max(running + free, fair_threads(number)),
          run_seconds(number, now), waiting(number), running};
}

int RunQueues::unused_minimum(int queue) const {
  const QueueSettings& limits = settings_.queues.of(queue);
  return limits.closed ? 0 : std::max(limits.min_threads - queues_.of(queue).running, 0);
}

std::int64_t RunQueues::ready(int queue) const {
  return settings_.queues.of(queue).stopped() ? 0 : waiting(queue);
}

int RunQueues::free_threads(int queue) const {
  const QueueSettings& own = settings_.queues.of(queue);
  if (own.stopped()) return 0;
  int kept = 0;
  int guarded = 0;
  int stealable = 0;
  int held_by_stealers = 0;
  for (int other = 1; other <= queue_count; ++other) {
    if (other == queue) continue;
    const QueueSettings& limits = settings_.queues.of(other);
    const int unused = unused_minimum(other);
    kept += unused;
    if (!limits.allows_stealing) guarded += unused;
    if (unused > 0 && limits.allows_stealing)
      stealable += static_cast<int>(std::max<std::int64_t>(unused - ready(other), 0));
    if (limits.steals_threads)
      held_by_stealers += std::max(queues_.of(other).running - limits.min_threads, 0);
  }
  // The threads of queues that steal count as stolen ones first. Otherwise those queues could keep
  // every other from the threads that are kept for nobody.
  kept -= own.steals_threads ? stealable : std::min(stealable, held_by_stealers);
  const int idle = settings_.threads - busy_;
  const int free = std::max(idle - kept, std::min(idle - guarded, unused_minimum(queue)));
  return std::max(std::min(free, own.max_threads - queues_.of(queue).running), 0);
}

bool RunQueues::owes_thread(int queue) const {
  if (queues_.of(queue).running <= settings_.queues.of(queue).min_threads) return false;
  std::int64_t wanted = 0;
  std::int64_t guarded = 0;
  for (int other = 1; other <= queue_count; ++other) {
    const int unused = unused_minimum(other);
    if (unused == 0) continue;
    const std::int64_t needed = std::min<std::int64_t>(unused, ready(other));
    wanted += needed;
    if (!settings_.queues.of(other).allows_stealing) guarded += unused - needed;
  }
  return wanted > 0 && wanted + guarded > settings_.threads - busy_;
}

int RunQueues::fair_threads(int queue) const {
  std::int64_t total = 0;
  for (int other = 1; other <= queue_count; ++other) {
    if (other == queue || queues_.of(other).running > 0 || ready(other) > 0) {
      total += settings_.queues.of(other).allocation;
    }
  }
  const QueueSettings& limits = settings_.queues.of(queue);
  const std::int64_t share = total == 0 ? 0 : settings_.threads * limits.allocation / total;
  return std::max(std::min(static_cast<int>(share), limits.max_threads), 1);
}

double RunQueues::run_seconds(int number, TimePoint now) const {
  const Queue& queue = queues_.of(number);
  const bool idle = queue.running == 0 && queue.instances.empty();
  if (queue.samples == 0 || (idle && now - queue.sampled > run_memory)) return 0;
  return std::max(queue.mean_run, idle ? 0 : RunSeconds(queue.running_age).count());
}

}  // namespace covey::scheduler
