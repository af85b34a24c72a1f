#include "scheduler/distribution/load.h"

#include <algorithm>
#include <cstdlib>

namespace covey {

std::string_view to_string(NodeState state) {
  constexpr std::array<std::string_view, 4> names{"active", "throttled", "suspect", "draining"};
  return names.at(static_cast<std::size_t>(state));
}

namespace scheduler {
namespace {

/// If neither node has measured a run time, both assume this one. Its value does not
/// affect the comparison.
constexpr double assumed_run_seconds = 0.1;

bool differs_much(std::int64_t before, std::int64_t after, std::int64_t at_least) {
  const std::int64_t change = std::abs(after - before);
  return change >= at_least && change * 4 > std::max(before, after);
}

/// Why the queue starts nothing for a time that nobody knows, or empty.
std::string_view open_ended_hold(const Load& load, const QueueLoad& queue) {
  if (queue.paused) return "paused";
  if (load.state != NodeState::active) return to_string(load.state);
  return queue.threadless ? threadless_hold : "";
}

QueueStatus describe_queue(const Load& load, int number, store::WallTime now) {
  const QueueLoad& queue = load.queues.of(number);
  const double wait = expected_wait(position_in(load, number));
  QueueStatus shown{queue.waiting, queue.running, wait, queue.threads, queue.paused};
  shown.held = open_ended_hold(load, queue);
  if (shown.held.empty()) shown.expected_wait = wait;
  if (!queue.closed) return shown;
  shown.load_factor = 0;
  shown.closed = queue.closed->reason;
  if (shown.held.empty()) shown.held = "closed";
  if (queue.closed->opens == 0) {
    shown.expected_wait.reset();
    return shown;
  }
  shown.opens = WallTime(std::chrono::milliseconds(queue.closed->opens));
  const auto left = std::max<store::WallTime>(queue.closed->opens - now, 0);
  if (shown.expected_wait) *shown.expected_wait += static_cast<double>(left) / 1000;
  return shown;
}

}  // namespace

QueuePosition position_in(const Load& load, int queue) {
  const QueueLoad& of_queue = load.queues.of(queue);
  return {of_queue.backlog, of_queue.threads, of_queue.run_seconds, load.weight};
}

double expected_wait(const QueuePosition& position, double other_run) {
  double run = position.run_seconds > 0 ? position.run_seconds : other_run;
  if (run <= 0) run = assumed_run_seconds;
  const double ahead = std::max(static_cast<double>(position.backlog) + 1, 0.0);
  return ahead * run / std::max(position.threads, 1);
}

double imbalance(const QueuePosition& own, const QueuePosition& other, bool by_weight) {
  const double here =
      by_weight ? static_cast<double>(own.node_weight) : expected_wait(own, other.run_seconds);
  const double there =
      by_weight ? static_cast<double>(other.node_weight) : expected_wait(other, own.run_seconds);
  return here > 0 ? 100 * (here - there) / here : 0;
}

bool large_change(const Load& told, const Load& now) {
  if (told.state != now.state || told.threads != now.threads ||
      differs_much(told.weight, now.weight, 1))
    return true;
  return !std::ranges::equal(told.queues, now.queues, [](const QueueLoad& a, const QueueLoad& b) {
    return (a.backlog < 0) == (b.backlog < 0) && (a.room > 0) == (b.room > 0) &&
           a.paused == b.paused && a.closed == b.closed && !differs_much(a.waiting, b.waiting, 2);
  });
}

bool is_threadless(const Settings& settings, int queue) {
  const QueueSettings& own = settings.queues.of(queue);
  int unreserved = settings.threads;
  for (const QueueSettings& each : settings.queues) {
    if (!own.steals_threads || !each.allows_stealing) unreserved -= each.min_threads;
  }
  return own.max_threads == 0 || (own.min_threads == 0 && unreserved <= 0);
}

NodeStatus describe(const std::string& name, const Load& load, store::WallTime now) {
  NodeStatus status{name,           load.site,    load.state,  load.reason,
                    load.by_weight, load.threads, load.weight, load.completed};
  for (int queue = 1; queue <= queue_count; ++queue)
    status.queues.at(queue - 1) = describe_queue(load, queue, now);
  status.handed_to = load.handed_to;
  return status;
}

}  // namespace scheduler
}  // namespace covey
