#include "node/stored_versions.h"

#include <algorithm>
#include <ranges>

#include "config/text.h"
#include "node/process_graphs.h"
#include "node/store_access.h"
#include "process/reader.h"

namespace covey::node {
namespace {

constexpr Duration announcement_patience = std::chrono::seconds(1);

}  // namespace

const StoredVersions::Version* StoredVersions::find(
    const std::string& process, const std::function<bool(const Version&)>& matches) {
  const auto look = [&]() -> const Version* {
    const std::lock_guard lock(mutex_);
    const auto versions = known_.find(process);
    if (versions == known_.end()) return nullptr;
    for (const auto& [id, version] : versions->second) {
      if (matches(version)) return &version;
    }
    return nullptr;
  };
  if (const Version* version = look()) return version;
  for (const store::Version& version : using_store([&] { return store_.versions({process}); })) {
    const std::lock_guard lock(mutex_);
    known_[process].try_emplace(version.id,
                                Version{version.id, version.number, process::graph_of(version)});
  }
  return look();
}

const StoredVersions::Version* StoredVersions::of(const store::Instance& row, Misses& misses) {
  if (!misses.empty() && misses.contains({row.process, row.version})) return nullptr;
  const Version* found = find(row.process, [&](const Version& version) {
    return row.version == 0 ? version.number == 1 : version.id == row.version;
  });
  if (found == nullptr) misses.emplace(row.process, row.version);
  return found;
}

const StoredVersions::Version& StoredVersions::numbered(const std::string& process,
                                                        std::int64_t number) {
  const process::Versions::Definition latest = number == 0 ? current(process).version : nullptr;
  const Version* found = find(process, [&](const Version& version) {
    return latest ? version.id == latest->version : version.number == number;
  });
  if (found != nullptr) return *found;
  if (number == 0) throw ConfigError("no running node has the process " + config::excerpt(process));
  throw ConfigError(fmt::format("process {} has no version {}", config::excerpt(process), number));
}

scheduler::VersionChoice StoredVersions::current(const std::string& process) {
  const store::VersionId own = loop_.with_scheduler([&](scheduler::Scheduler& scheduler) {
    return scheduler.definitions().versions.own(process);
  });
  const auto newer = using_store([&] { return process::newer_version(store_, process, own); });
  scheduler::VersionChoice choice;
  const auto settled = [&](scheduler::Scheduler& scheduler) {
    choice = scheduler.choose_version(process, own, newer);
    const std::lock_guard lock(mutex_);
    return std::ranges::all_of(choice.unserved, [&](const scheduler::Unserved& each) {
      return unserved_.contains(each.version);
    });
  };
  if (!loop_.with_scheduler(settled)) loop_.wait(settled, Clock::now() + announcement_patience);
  for (const scheduler::Unserved& each : choice.unserved) note(process, each);
  if (choice.version && choice.refusal() == nullptr) {
    const std::lock_guard lock(mutex_);
    unserved_.erase(choice.version->version);
  }
  return choice;
}

std::optional<scheduler::Unserved> StoredVersions::unserved(
    const process::ProcessDefinition& version) {
  std::optional<scheduler::Unserved> found = loop_.with_scheduler(
      [&](scheduler::Scheduler& scheduler) { return scheduler.unserved(version); });
  if (found) note(version.name, *found);
  return found;
}

void StoredVersions::note(const std::string& process, const scheduler::Unserved& unserved) {
  const std::lock_guard lock(mutex_);
  if (!unserved_.insert(unserved.version).second) return;
  log_(LogLevel::warning, fmt::format("no running node can run step {} of process {}, so no new "
                                      "instance takes the version that has it",
                                      unserved.step, process));
}

std::vector<ProcessInfo> StoredVersions::processes() {
  std::map<std::string, ProcessInfo> by_name;
  const auto add = [&](const process::ProcessDefinition& process) {
    const auto level = static_cast<std::size_t>(process.recovery);
    ProcessInfo& info = by_name[process.name] = {
        process.name, {}, process.queue, process.weight, process::recovery_levels().at(level)};
    for (const process::StepDefinition& step : process.steps) {
      if (!step.is_control) info.steps.push_back(step.title());
    }
  };
  loop_.with_scheduler([&](scheduler::Scheduler& scheduler) {
    process::Versions& known = scheduler.definitions().versions;
    for (const auto& [name, id] : known.deployed()) add(*known.find(name, id));
    for (const auto& [name, process] : *known.catalog()) add(process);
    for (auto& [name, info] : by_name) {
      const ProcessOverride values = known.override_of(name);
      info.queue = values.queue.value_or(info.queue);
      info.weight = values.weight.value_or(info.weight);
    }
  });
  const auto all = by_name | std::views::values;
  return {all.begin(), all.end()};
}

std::vector<ProcessVersion> StoredVersions::list(const std::string& process) {
  const process::Versions::Definition latest = current(process).version;
  const auto declarations = using_store([&] { return store_.declarations(process); });
  std::vector<ProcessVersion> versions;
  for (const store::Version& stored : using_store([&] { return store_.versions({process}); })) {
    const process::Graph graph = process::graph_of(stored);
    ProcessVersion& version = versions.emplace_back(ProcessVersion{
        .number = stored.number,
        .created = wall_time_of(stored.created),
        .author = stored.author,
        .queue = graph.queue,
        .weight = graph.weight,
        .recovery = process::recovery_levels().at(static_cast<std::size_t>(graph.recovery)),
        .current = latest && latest->version == stored.id});
    version.deployed = stored.deployed > 0;
    for (const process::Graph::Node& node : graph.nodes) {
      if (!node.step.empty()) version.steps.push_back(node.title());
    }
    for (const store::Declaration& declaration : declarations) {
      if (declaration.version == stored.id && !declaration.node.empty())
        version.nodes.push_back(declaration.node);
    }
  }
  std::ranges::sort(versions, {}, &ProcessVersion::number);
  return versions;
}

ProcessOverride StoredVersions::override_of(const std::string& process) {
  return loop_.with_scheduler([&](scheduler::Scheduler& scheduler) {
    return scheduler.definitions().versions.override_of(process);
  });
}

ProcessGraph StoredVersions::graph(const std::string& process, std::int64_t number) {
  return stored_graph(process, numbered(process, number).id, nullptr);
}

std::optional<ProcessGraph> StoredVersions::graph(InstanceId id) {
  const std::optional<store::Instance> row = using_store([&] { return store_.find(id); });
  Misses misses;
  const Version* version = row ? of(*row, misses) : nullptr;
  if (version == nullptr) return std::nullopt;
  const process::Position position = process::decode_position(row->position);
  return stored_graph(row->process, version->id, &position);
}

ProcessGraph StoredVersions::stored_graph(const std::string& process, store::VersionId id,
                                          const process::Position* position) {
  for (const auto& each :
       using_store([&] { return store_.versions({process, INT64_MAX, {id}}); })) {
    if (each.id == id) return describe_graph(each, position);
  }
  throw ConfigError("the store no longer has this version of " + config::excerpt(process));
}

}  // namespace covey::node
