#include "scheduler/queues/queue_windows.h"

#include <fmt/core.h>

#include <utility>

#include "throttling/schedule.h"

namespace covey::scheduler {
namespace {

std::optional<Closure> closure_at(const throttling::WindowSettings& windows,
                                  std::chrono::system_clock::time_point now) {
  const throttling::Schedule schedule(windows);
  const std::string reason = schedule.refusal_reason(now);
  if (reason.empty()) return std::nullopt;
  const auto opens = schedule.next_opening(now);
  if (!opens) return Closure{"closed, since " + reason};
  return Closure{windows.zone.empty() ? reason : fmt::format("{} {}", reason, windows.zone),
                 opens->time_since_epoch() / std::chrono::milliseconds(1)};
}

}  // namespace

bool QueueWindows::update() {
  const std::chrono::milliseconds now(host_.wall_time());
  const std::int64_t minute = now / std::chrono::minutes(1);
  if (std::exchange(minute_, minute) == minute) return false;
  bool any = false;
  for (int number = 1; number <= queue_count; ++number) {
    QueueSettings& queue = settings_.queues.of(number);
    std::optional<Closure> closed;
    if (queue.windows)
      closed = closure_at(*queue.windows, std::chrono::system_clock::time_point(now));
    if (closed == queue.closed) continue;
    host_.log(LogLevel::info,
              fmt::format("queue {} is {}", number, closed ? closed->reason : "open"));
    queue.closed = std::move(closed);
    any = true;
  }
  return any;
}

}  // namespace covey::scheduler
