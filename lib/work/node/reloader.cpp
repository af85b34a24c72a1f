#include "node/reloader.h"

#include <fmt/core.h>

#include <algorithm>

#include "node/configuration.h"
#include "node/migration_report.h"

namespace covey::node {

std::vector<std::string> Reloader::reload() {
  config::Settings keys = config::Settings::load(files_, overrides_);
  Configuration read = reread_configuration(keys, extensions_);
  std::vector<std::string> warnings = undefined_processes(read);
  const std::vector<std::string> unheeded = tuner_.reload(keys, std::move(read.catalog));
  loop_.with_sources([&](intake::Sources& sources) { sources.reload(std::move(read.sources)); });
  log_not_carried_over(keys, log_);
  await_stored();
  log_(LogLevel::info, "the process definitions have been reloaded");
  for (const std::string& key : unheeded)
    log_(LogLevel::warning, warnings.emplace_back(key + " has changed, which needs a restart"));
  std::ranges::move(unserved_steps(), std::back_inserter(warnings));
  std::ranges::move(overridden_keys(), std::back_inserter(warnings));
  return warnings;
}

void Reloader::await_stored() {
  const TimePoint deadline = Clock::now() + std::chrono::seconds(5);
  const auto stored = [](EventLoop::Scheduler& scheduler) {
    return scheduler.definitions().declared() && scheduler.obstacles().checked();
  };
  if (loop_.wait(stored, deadline) && loop_.wait_for_sources(deadline) && !loop_.ended()) return;
  throw Unavailable("the definitions are read, but come into force only once the store has them");
}

std::vector<std::string> Reloader::overridden_keys() {
  std::vector<std::string> warnings;
  loop_.with_scheduler([&](EventLoop::Scheduler& scheduler) {
    const process::Versions& known = scheduler.definitions().versions;
    for (const auto& [name, own] : *known.catalog()) {
      const ProcessOverride values = known.override_of(name);
      if (values.queue.value_or(own.queue) == own.queue &&
          values.weight.value_or(own.weight) == own.weight)
        continue;
      warnings.push_back(fmt::format(
          "process {0} keeps the queue and weight that are set for the cluster; for those of "
          "the files, run: covey process override {0}",
          name));
    }
  });
  return warnings;
}

std::vector<std::string> Reloader::unserved_steps() {
  const auto own = loop_.with_scheduler([](EventLoop::Scheduler& scheduler) {
    process::Versions& known = scheduler.definitions().versions;
    std::vector<process::Versions::Definition> all;
    for (const auto& [name, process] : *known.catalog())
      all.push_back(known.find(name, known.own(name)));
    for (const auto& [name, id] : known.deployed()) all.push_back(known.find(name, id));
    return all;
  });
  std::vector<std::string> warnings;
  for (const process::Versions::Definition& process : own) {
    if (const auto unserved = process ? versions_.unserved(*process) : std::nullopt)
      warnings.push_back(fmt::format("no running node can run step {} of process {} yet",
                                     unserved->step, process->name));
  }
  return warnings;
}

}  // namespace covey::node
