#include "node/pauses.h"

#include <fmt/format.h>

#include "node/store_access.h"
#include "store/cluster_settings.h"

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

std::vector<Steered> Pauses::give(Steering& steering, Pause pause, const std::string& target) {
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

void Pauses::obey(const Pause& pause) {
  if (pause.everywhere && !store_.shared()) save(pause);
  loop_.with_scheduler([&](EventLoop::Scheduler& scheduler) {
    pause.everywhere ? scheduler.pause_stored(pause.queue, pause.paused)
                     : scheduler.pause(pause.queue, pause.paused);
  });
  log_(LogLevel::info,
       fmt::format("queue {} is {}", pause.queue, pause.paused ? "paused" : "resumed"));
}

void Pauses::obey_stored() {
  for (const int queue : store::paused_queues(store_.settings())) obey({queue, true, true});
}

bool Pauses::save(const Pause& pause) {
  bool changed = false;
  using_store([&] {
    return store_.edit_settings([&](store::ClusterSettings& settings) {
      changed = store::paused_queues(settings).contains(pause.queue) != pause.paused;
      store::set_paused(settings, pause.queue, pause.paused);
    });
  });
  return changed;
}

}  // namespace covey::node
