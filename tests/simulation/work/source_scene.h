#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "config/settings.h"
#include "scene.h"
#include "scheduler/intake/status.h"
#include "store/pauses.h"
#include "support/seeds.h"

namespace covey::test {

using Keys = std::map<std::string, std::string>;

/// A simulated cluster with intakes or schedules.
struct SourceScene : Scene {
  explicit SourceScene(std::uint64_t seed = 1) : Scene(seed) {
    define("work").recovery = store::Recovery::resume;
    define("other").recovery = store::Recovery::resume;
  }

  /// Changes the keys of the nodes that start or reload from now on. An empty value removes one.
  void set(const Keys& changes) {
    for (const auto& [key, value] : changes) keys[key] = value;
    std::vector<config::Property> properties;
    properties.reserve(keys.size());
    for (const auto& [key, value] : keys) properties.push_back({key, value});
    config::Settings read(std::move(properties));
    sources = intake::read_settings(read, true);
    read.check();
  }

  void pause(PauseKind kind, const std::string& id, bool paused) {
    stores.front().edit_settings([&](store::ClusterSettings& all) {
      store::set_pause(all, {kind,
                             id,
                             {},
                             paused ? store::never : 0,
                             (time.now().time_since_epoch() + wall_clock_offset) / 1ms});
    });
  }

  std::vector<store::Instance> rows() { return stores.front().list({}, {.limit = 1'000'000}); }
  std::string original(const store::Instance& instance) {
    const std::vector<store::DocumentId> ids{instance.original};
    return std::string(stores.front().documents(ids).front().value().view());
  }

  IntakeStatus intake_shown(std::size_t index = 0) {
    store::Store& shared = stores.front();
    return intake::intake_status(shared.settings(), running_nodes(shared), wall_time()).at(index);
  }
  ScheduleStatus schedule_shown() {
    store::Store& shared = stores.front();
    return intake::schedule_status(shared.settings(), running_nodes(shared), wall_time()).at(0);
  }
  bool warns(const std::string& node, const std::string& text) {
    return std::ranges::any_of(
        (*this)[node].machines.sources.warnings(running_nodes(stores.front())),
        [&](const std::string& line) { return line.find(text) != line.npos; });
  }

  /// Makes the store fail by chance, and kills, freezes and restarts nodes, for this long.
  void inflict_faults(Duration span, const std::function<void()>& meanwhile) {
    database.refusals = database.lost_replies = 0.1;
    for (const TimePoint end = time.now() + span; time.now() < end;) {
      meanwhile();
      sim::Node& node = (*this)["n" + std::to_string(1 + time.below(3))];
      if (!node.process->alive) {
        add(node.name());
      } else if (node.process->paused) {
        if (time.chance(0.2)) time.resume(node.process);
      } else if (time.chance(0.1)) {
        time.chance(0.5) ? kill(node) : void(node.process->paused = true);
      }
      store_up = !time.chance(0.05);
      time.run_for(time.up_to(500ms));
    }
    database.refusals = database.lost_replies = 0;
    store_up = true;
    for (const char* name : {"n1", "n2", "n3"}) {
      time.resume((*this)[name].process);
      if (!(*this)[name].process->alive) add(name);
    }
  }

  Keys keys;
};

}  // namespace covey::test
