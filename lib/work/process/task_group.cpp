#include <algorithm>

#include "process/task.h"

namespace covey::process {

void TaskGroup::run() {
  for (std::size_t next = begun_++; next < tasks_.size(); next = begun_++) {
    perform(tasks_[next], node_, host_);
    finished_.store(next + 1, std::memory_order_release);
  }
}

std::span<Task> TaskGroup::collect() {
  const std::size_t from = collected_;
  collected_ = finished_.load(std::memory_order_acquire);
  return std::span(tasks_).subspan(from, collected_ - from);
}

std::span<Task> TaskGroup::recall() {
  return std::span(tasks_).subspan(std::min(begun_.exchange(tasks_.size()), tasks_.size()));
}

}  // namespace covey::process
