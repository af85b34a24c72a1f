#include "simulated/timeline.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/hash.h"

namespace covey::sim {

void Timeline::after(Duration delay, std::shared_ptr<Process> process,
                     std::function<void()> action) {
  if (free_jobs_.empty()) {
    free_jobs_.push_back(jobs_.size());
    jobs_.emplace_back();
  }
  jobs_[free_jobs_.back()] = {std::move(process), std::move(action)};
  heap_.push_back({now_ + std::max(delay, Duration{}), ++scheduled_, free_jobs_.back()});
  free_jobs_.pop_back();
  std::ranges::push_heap(heap_, std::greater{});
}

void Timeline::run_for(Duration duration) {
  const TimePoint end = now_ + duration;
  while (!heap_.empty() && heap_.front().time <= end) {
    std::ranges::pop_heap(heap_, std::greater{});
    const Due due = heap_.back();
    heap_.pop_back();
    now_ = due.time;
    Job job = std::move(jobs_[due.job]);
    free_jobs_.push_back(due.job);
    if (job.process && !job.process->alive) continue;
    if (job.process && job.process->paused) {
      job.process->overdue.push_back(std::move(job.action));
    } else {
      job.action();
    }
  }
  now_ = end;
}

void Timeline::resume(const std::shared_ptr<Process>& process) {
  process->paused = false;
  for (auto& action : std::exchange(process->overdue, {})) after({}, process, std::move(action));
}

void Timeline::note(std::string_view line) {
  note(stable_hash(line));
  if (!sink_) return;
  sink_(fmt::format("{:10.6f} {}", std::chrono::duration<double>(now_ - start).count(), line));
}

void Timeline::note(std::uint64_t fact) {
  digest_ =
      (digest_ ^ fact ^ now_.time_since_epoch().count()) * 0x9e3779b97f4a7c15 + (digest_ >> 32);
}

}  // namespace covey::sim
