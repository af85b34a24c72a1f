#include "scheduler/queues/pauses.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace covey::scheduler {
namespace {

constexpr Duration pause_save_interval = std::chrono::milliseconds(250);

}  // namespace

void Pauses::tick() {
  apply_ends();
  if (!unsaved_.empty() && host_.now() >= next_save_ && !std::exchange(saving_, true)) save();
}

void Pauses::apply_ends() {
  for (int queue = 1; queue <= queue_count; ++queue) {
    store::WallTime& until = until_.of(queue);
    if (until == 0 || until > host_.wall_time()) continue;
    until = 0;
    host_.log(LogLevel::info, fmt::format("the pause of queue {} has ended", queue));
    apply_(queue, false);
  }
}

void Pauses::follow(const store::ClusterSettings& stored, TimePoint read) {
  if (read <= changed_ || !unsaved_.empty()) return;
  PerQueue<Ends> ends;
  for (const store::StoredPause& pause : store::pauses_in(stored, 0)) {
    if (pause.kind != PauseKind::queue) continue;
    if (pause.node.empty()) ends.of(std::stoi(pause.name)).all = pause.until;
    if (pause.node == settings_.node) ends.of(std::stoi(pause.name)).own = pause.until;
  }
  for (int queue = 1; queue <= queue_count; ++queue) {
    const Ends now = ends.of(queue);
    if (std::exchange(stored_.of(queue), now) == now) continue;
    const store::WallTime until = now.own == store::resumed_here ? 0 : std::max(now.all, now.own);
    const bool paused = until > host_.wall_time();
    until_.of(queue) = paused ? until : 0;
    if (paused == settings_.queues.of(queue).paused) continue;
    host_.log(LogLevel::info,
              fmt::format("queue {} is {} on {}", queue, paused ? "paused" : "resumed",
                          now.own > now.all ? "this node" : "all nodes"));
    apply_(queue, paused);
  }
}

void Pauses::order(int queue, store::WallTime until, bool everywhere) {
  changed_ = host_.now();
  if (everywhere) {
    stored_.of(queue) = {until, 0};
    unsaved_.erase(queue);
  } else {
    const bool is_exception = until == 0 && stored_.of(queue).all > host_.wall_time();
    stored_.of(queue).own = unsaved_[queue] = is_exception ? store::resumed_here : until;
    // A short pause here does not cut short one for all nodes.
    if (until != 0) until = std::max(until, stored_.of(queue).all);
  }
  until_.of(queue) = until;
  apply_(queue, until != 0);
}

void Pauses::save() {
  host_.with_store(
      Lane::rules,
      [orders = unsaved_, node = settings_.node](store::Store& store) {
        store.edit_settings([&](store::ClusterSettings& settings) {
          for (const auto& [queue, until] : orders)
            store::set_pause(settings, {PauseKind::queue, std::to_string(queue), node, until});
        });
      },
      [this, orders = unsaved_](const StoreResult& result) {
        saving_ = false;
        changed_ = host_.now();
        if (!result.ok()) next_save_ = changed_ + pause_save_interval;
        if (result.ok() && orders == unsaved_) unsaved_.clear();
      });
}

}  // namespace covey::scheduler
