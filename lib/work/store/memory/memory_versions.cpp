#include "store/memory/memory_versions.h"

#include <algorithm>

namespace covey::store {

void MemoryVersions::declare(const std::string& node, const std::string& holder,
                             const std::vector<Version>& versions) {
  Declared& declared = declared_[node] = {holder};
  for (const Version& version : versions) {
    declared.by_process[version.process] = version.id;
    const auto [place, added] = versions_.try_emplace(version.id, version);
    Version& kept = place->second;
    if (added) {
      kept.number = ++last_number_[version.process];
      kept.created = wall_time();
      kept.author = node;
    }
    if (added || kept.steps != version.steps) kept.revision = ++revision_;
    kept.steps = version.steps;
  }
}

std::vector<Version> MemoryVersions::versions(const VersionFilter& filter) const {
  std::vector<Version> found;
  for (const auto& [id, version] : versions_) {
    if (version.revision > filter.after_revision &&
        (!filter.process || version.process == *filter.process))
      found.push_back(version);
  }
  std::ranges::sort(found, {}, &Version::revision);
  return found;
}

std::vector<Declaration> MemoryVersions::declarations(const std::string& process,
                                                      const std::vector<Lease>& leases) const {
  std::vector<Declaration> found;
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
