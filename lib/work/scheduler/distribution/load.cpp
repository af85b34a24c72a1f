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

NodeStatus describe(const std::string& name, const Load& load) {
  NodeStatus status{name,           load.site,    load.state,  load.reason,
                    load.by_weight, load.threads, load.weight, load.completed};
  for (int queue = 1; queue <= queue_count; ++queue) {
    const QueueLoad& of_queue = load.queues.of(queue);
    QueueStatus& shown = status.queues.at(queue - 1);
    shown = {of_queue.waiting, of_queue.running, expected_wait(position_in(load, queue)),
             of_queue.threads, of_queue.paused};
    if (!of_queue.closed) continue;
    shown.load_factor = 0;
    shown.closed = of_queue.closed->reason;
    if (of_queue.closed->opens != 0)
      shown.opens = WallTime(std::chrono::milliseconds(of_queue.closed->opens));
  }
  status.handed_to = load.handed_to;
  return status;
}

}  // namespace scheduler
}  // namespace covey
