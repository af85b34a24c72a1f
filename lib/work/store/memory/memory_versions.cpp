#include "store/memory/memory_versions.h"

#include <algorithm>

namespace covey::store {

void MemoryVersions::write(const std::string& node, const Version& version) {
  const auto [place, added] = versions_.try_emplace(version.id, version);
  Version& kept = place->second;
  if (added) {
    kept.number = ++last_number_[version.process];
    kept.created = wall_time();
    kept.author = node;
  }
  if (!added && (version.steps.empty() || kept.steps == version.steps)) return;
  kept.revision = ++revision_;
  kept.steps = version.steps;
}

void MemoryVersions::declare(const std::string& node, const std::string& holder,
                             const std::vector<Version>& versions) {
  Declared& declared = declared_[node] = {holder};
  for (const Version& version : versions) {
    declared.by_process[version.process] = version.id;
    write(node, version);
  }
}

void MemoryVersions::deploy(const std::string& node, const Version& version) {
  const auto mark = [&](VersionId id, std::int64_t deployed) {
    versions_.at(id).deployed = deployed;
    versions_.at(id).revision = ++revision_;
  };
  if (const auto old = deployed_.extract(version.process)) mark(old.mapped(), no_longer_deployed);
  if (version.id == 0) return;
  write(node, version);
  mark(version.id, last_number_[version.process]);
  deployed_[version.process] = version.id;
}

std::vector<Version> MemoryVersions::versions(const VersionFilter& filter) const {
  std::vector<Version> found;
  for (const auto& [id, version] : versions_) {
    if ((version.revision > filter.after_revision || std::ranges::count(filter.wanted, id) > 0) &&
        (!filter.process || version.process == *filter.process))
      found.push_back(version);
  }
  std::ranges::sort(found, {}, &Version::revision);
  return found;
}

std::vector<Declaration> MemoryVersions::declarations(const std::string& process,
                                                      const std::vector<Lease>& leases) const {
  std::vector<Declaration> found;
  if (deployed_.contains(process)) found.push_back({"", deployed_.at(process)});
  for (const auto& [node, declared] : declared_) {
    const auto version = declared.by_process.find(process);
    const auto lease = std::ranges::find(leases, node_lease(node), &Lease::name);
    if (version != declared.by_process.end() && lease != leases.end() &&
        lease->holder == declared.holder)
      found.push_back({node, version->second});
  }
  return found;
}

}  // namespace covey::store
