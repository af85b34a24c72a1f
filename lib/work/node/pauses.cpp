#include "node/pauses.h"

#include <fmt/format.h>

#include "node/store_access.h"
#include "store/pauses.h"
#include "store/rules.h"

namespace covey::node {
namespace {

std::string summary_of(const std::vector<Steered>& outcomes) {
  std::vector<std::string> parts;
  parts.reserve(outcomes.size());
  for (const Steered& each : outcomes)
    parts.push_back(each.node + ": " + (each.error.empty() ? "done" : each.error));
  return fmt::format("{}", fmt::join(parts, "; "));
}

}  // namespace

store::WallTime pause_end(std::optional<Duration> time) {
  if (!time) return store::never;
  if (*time <= Duration::zero() || *time > std::chrono::years(101))
    throw ConfigError("a pause lasts more than no time, and at most a hundred years");
  return store::wall_time() + std::chrono::ceil<std::chrono::milliseconds>(*time).count();
}

std::vector<Steered> Pauses::give(Steering& steering, Pause pause, const std::string& target) {
  if (pause.until == 0 && forget_absent(pause.queue, target)) return {{target}};
  if (target != all_nodes) return steering.give({.pause = pause}, target);
  bool changed = false;
  try {
    changed = save(pause);
  } catch (const Unavailable& error) {
    throw Unavailable(fmt::format(
        "the running nodes have been told ({}), but those that start later will not know: {}",
        summary_of(steering.give({.pause = pause}, target)), error.what()));
  }
  pause.everywhere = true;
  std::vector<Steered> outcomes = steering.give({.pause = pause}, target);
  // Every node follows a change in a shared store, even if it refused or missed the order.
  if (changed && store_.shared()) {
    for (Steered& each : outcomes) each = {each.node};
  }
  return outcomes;
}

bool Pauses::forget_absent(int queue, const std::string& node) {
  if (node == all_nodes || node == this_node || !store_.shared()) return false;
  const bool in_doubt = loop_.with_scheduler([&](EventLoop::Scheduler& scheduler) {
    return node == scheduler.settings().node || !scheduler.store_trouble().empty();
  });
  if (in_doubt || using_store([&] { return store::running_nodes(store_); }).contains(node))
    return false;
  bool changed = false;
  using_store([&] {
    return store_.edit_settings([&](store::ClusterSettings& settings) {
      const std::string name = std::to_string(queue);
      changed = settings.contains(store::pause_setting(PauseKind::queue, name + "@" + node));
      if (!changed) return;
      const bool on_all = store::is_paused(settings, PauseKind::queue, name, store::wall_time());
      store::set_pause(settings, {PauseKind::queue, name, node, on_all ? store::resumed_here : 0});
    });
  });
  return changed;
}

void Pauses::obey(const Pause& pause) {
  if (pause.everywhere && !store_.shared()) save(pause);
  loop_.with_scheduler([&](EventLoop::Scheduler& scheduler) {
    scheduler.pauses().order(pause.queue, pause.until, pause.everywhere);
  });
  // While the store is away the pause holds all the same, and is stored later.
  loop_.wait(
      [](EventLoop::Scheduler& scheduler) {
        return scheduler.pauses().saved() || !scheduler.store_trouble().empty();
      },
      Clock::now() + std::chrono::milliseconds(500));
  log_(LogLevel::info,
       fmt::format("queue {} is {}", pause.queue, pause.until != 0 ? "paused" : "resumed"));
}

void Pauses::obey_stored() {
  for (const store::StoredPause& each : store::pauses_in(store_.settings(), store::wall_time())) {
    if (each.kind == PauseKind::queue && each.node.empty())
      obey({std::stoi(each.name), each.until, true});
  }
}

bool Pauses::save(const Pause& pause) {
  bool changed = false;
  using_store([&] {
    return store_.edit_settings([&](store::ClusterSettings& settings) {
      const std::string queue = std::to_string(pause.queue);
      changed = store::is_paused(settings, PauseKind::queue, queue, store::wall_time()) !=
                (pause.until != 0);
      store::set_pause(settings, {PauseKind::queue, queue, "", pause.until});
    });
  });
  return changed;
}

}  // namespace covey::node
