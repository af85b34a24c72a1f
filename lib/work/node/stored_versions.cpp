#include "node/stored_versions.h"

#include <algorithm>

#include "config/text.h"
#include "node/store_access.h"
#include "process/reader.h"

namespace covey::node {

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

const StoredVersions::Version* StoredVersions::of(const store::Instance& row) {
  return find(row.process, [&](const Version& version) {
    return row.version == 0 ? version.number == 1 : version.id == row.version;
  });
}

const StoredVersions::Version& StoredVersions::numbered(const std::string& process,
                                                        std::int64_t number) {
  const process::Versions::Definition latest = number == 0 ? current(process) : nullptr;
  const Version* found = find(process, [&](const Version& version) {
    return latest ? version.id == latest->version : version.number == number;
  });
  if (found != nullptr) return *found;
  if (number == 0) throw ConfigError("no running node has the process " + config::excerpt(process));
  throw ConfigError(fmt::format("process {} has no version {}", config::excerpt(process), number));
}

process::Versions::Definition StoredVersions::current(const std::string& process) {
  const store::VersionId own = loop_.with_scheduler([&](scheduler::Scheduler& scheduler) {
    return scheduler.definitions().versions.own(process);
  });
  const auto newer = using_store([&] { return process::newer_version(store_, process, own); });
  if (!newer && own == 0) return nullptr;
  const auto bound = [&](store::VersionId id) {
    return loop_.with_scheduler([&](scheduler::Scheduler& scheduler) {
      if (newer) scheduler.definitions().learn(*newer);
      return scheduler.definitions().versions.find(process, id);
    });
  };
  if (!newer) return bound(own);
  // A mistake in another node's settings must not make this one refuse work.
  process::Versions::Definition later = bound(newer->id);
  return own != 0 && unserved(*later) ? bound(own) : later;
}

std::optional<StoredVersions::Unserved> StoredVersions::unserved(
    const process::ProcessDefinition& version, Duration patience) {
  std::optional<Unserved> found;
  const auto served = [&](scheduler::Scheduler& scheduler) {
    const auto bound = scheduler.definitions().versions.find(version.name, version.version);
    const process::StepDefinition* step = scheduler.unserved_step(*bound);
    found.reset();
    if (step == nullptr) return true;
    if (step->service && step->on_fault) step = step->on_fault.get();
    // A handler restarts now and then, which is no reason to turn work away.
    if (runtime::is_handler_url(step->program)) return true;
    const auto& missing = scheduler.obstacles().missing_programs();
    found = {step->name, missing.contains(step->program) ? missing.at(step->program) : ""};
    return false;
  };
  std::unique_lock lock(mutex_);
  const bool known = unserved_.contains(version.version);
  lock.unlock();
  loop_.wait(served, Clock::now() + (known ? Duration() : patience));
  lock.lock();
  if (!found) {
    unserved_.erase(version.version);
  } else if (unserved_.insert(version.version).second) {
    log_(LogLevel::warning, fmt::format("no running node can run step {} of process {}, so no new "
                                        "instance takes the version that has it",
                                        found->step, version.name));
  }
  return found;
}

std::vector<ProcessVersion> StoredVersions::list(const std::string& process) {
  const process::Versions::Definition latest = current(process);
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
    for (const process::Graph::Node& node : graph.nodes) version.steps.push_back(node.step);
    for (const store::Declaration& declaration : declarations) {
      if (declaration.version == stored.id) version.nodes.push_back(declaration.node);
    }
  }
  std::ranges::sort(versions, {}, &ProcessVersion::number);
  return versions;
}

}  // namespace covey::node
