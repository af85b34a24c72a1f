#include "throttling/host_usage.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <optional>
#include <sstream>
#include <string>

#include "covey/error.h"

namespace covey::throttling {
namespace {

using std::filesystem::path;

/// The names of the files and fields that report memory, which differ between cgroups v1 and v2.
struct CgroupNames {
  /// How the controller's line in `/proc/self/cgroup` goes on after its number.
  const char* controller;
  const char* mount;
  const char* limit;
  const char* usage;
  std::array<const char*, 2> caches;
};

constexpr std::array<CgroupNames, 2> cgroup_versions{{
    {"::", "sys/fs/cgroup", "memory.max", "memory.current", {"active_file", "inactive_file"}},
    {":memory:",
     "sys/fs/cgroup/memory",
     "memory.limit_in_bytes",
     "memory.usage_in_bytes",
     {"total_active_file", "total_inactive_file"}},
}};

/// Returns the number that follows `name` at the start of a line of the file.
std::int64_t field(const path& file, std::string_view name) {
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);
    std::string word;
    std::int64_t number = 0;
    if (words >> word >> number && word == name) return number;
  }
  throw Error(fmt::format("cannot read {} from {}", name, file.string()));
}

/// Returns the one number that a file holds, or nothing if the file is absent or says `max`.
std::optional<std::int64_t> number_in_file(const path& file) {
  std::int64_t number = 0;
  if (std::ifstream(file) >> number) return number;
  return std::nullopt;
}

path own_cgroup(const path& root, const CgroupNames& names) {
  std::ifstream lines(root / "proc/self/cgroup");
  for (std::string line; std::getline(lines, line);) {
    const std::string rest = line.substr(std::min(line.find(':'), line.size()));
    if (rest.starts_with(names.controller)) return rest.substr(rest.find(':', 1) + 1);
  }
  return {};
}

std::optional<MemoryUse> cgroup_use(const path& folder, const CgroupNames& names) {
  const auto limit = number_in_file(folder / names.limit);
  const auto usage = number_in_file(folder / names.usage);
  if (!limit || !usage || *limit <= 0) return std::nullopt;
  MemoryUse use{*usage, *limit};
  for (const char* cache : names.caches) use.used -= field(folder / "memory.stat", cache);
  return use;
}

}  // namespace

std::int64_t resident_bytes(const path& root) {
  return field(root / "proc/self/status", "VmRSS:") * 1024;
}

MemoryUse fullest_memory(const path& root) {
  const std::int64_t host = field(root / "proc/meminfo", "MemTotal:") * 1024;
  std::optional<MemoryUse> fullest;
  for (const CgroupNames& names : cgroup_versions) {
    // This visits the cgroup and each parent up to the root. Inside a container the path may exist
    // only on the host, and the container's own cgroup is then the root.
    for (path group = own_cgroup(root, names);; group = group.parent_path()) {
      const auto use = cgroup_use(root / names.mount / group.relative_path(), names);
      if (use && use->limit < host && (!fullest || use->percent() > fullest->percent())) {
        fullest = use;
      }
      if (!group.has_relative_path()) break;
    }
  }
  if (fullest) return *fullest;
  return {host - field(root / "proc/meminfo", "MemAvailable:") * 1024, host};
}

CpuTicks cpu_ticks(const path& root) {
  std::ifstream stat(root / "proc/stat");
  std::string label;
  std::int64_t user = 0, nice = 0, system = 0, idle = 0, iowait = 0, irq = 0, soft = 0, steal = 0;
  if (!(stat >> label >> user >> nice >> system >> idle >> iowait >> irq >> soft >> steal)) {
    throw Error("cannot read /proc/stat");
  }
  const std::int64_t busy = user + nice + system + irq + soft + steal;
  return {busy, busy + idle + iowait};
}

}  // namespace covey::throttling
