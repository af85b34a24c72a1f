#include "scheduler/queues/pauses.h"

#include <fmt/core.h>

#include <utility>

namespace covey::scheduler {
namespace {

constexpr Duration pause_read_interval = std::chrono::seconds(1);

}  // namespace

void Pauses::tick() {
  if (host_.now() < next_ || std::exchange(reading_, true)) return;
  outdated_ = false;
  const auto read = std::make_shared<std::set<int>>();
  host_.with_store(
      Lane::chores, [read](store::Store& store) { *read = store::paused_queues(store.settings()); },
      [this, read](const StoreResult& result) {
        reading_ = false;
        next_ = host_.now() + (paused_ ? pause_read_interval : pause_read_interval / 10);
        if (!result.ok() || outdated_) return;
        const std::set<int> before = std::exchange(paused_, *read).value_or(std::set<int>());
        for (int queue = 1; queue <= queue_count; ++queue) {
          const bool paused = read->contains(queue);
          if (paused == before.contains(queue)) continue;
          host_.log(LogLevel::info, fmt::format("queue {} is {} on all nodes", queue,
                                                paused ? "paused" : "resumed"));
          apply_(queue, paused);
        }
      });
}

void Pauses::stored(int queue, bool paused) {
  outdated_ = true;
  if (paused_ && paused) paused_->insert(queue);
  if (paused_ && !paused) paused_->erase(queue);
  apply_(queue, paused);
}

}  // namespace covey::scheduler
