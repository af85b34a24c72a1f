#include "throttling/gauges.h"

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

/// What the two versions of cgroups call the same things.
struct CgroupNames {
  const char* controller;  ///< As `/proc/self/cgroup` has it.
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

/// The number after `name` at the start of a line.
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

/// Nothing if the file is absent, or says `max`.
std::optional<std::int64_t> sole_number(const path& file) {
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
  const auto limit = sole_number(folder / names.limit);
  const auto usage = sole_number(folder / names.usage);
  if (!limit || !usage || *limit <= 0) return std::nullopt;
  MemoryUse use{*usage, *limit};
  for (const char* cache : names.caches) use.used -= field(folder / "memory.stat", cache);
  return use;
}

}  // namespace

std::int64_t resident_bytes(const path& root) {
  return field(root / "proc/self/status", "VmRSS:") * 1024;
}

MemoryUse tightest_memory(const path& root) {
  const std::int64_t host = field(root / "proc/meminfo", "MemTotal:") * 1024;
  std::optional<MemoryUse> tightest;
  for (const CgroupNames& names : cgroup_versions) {
    // A container may see its own cgroup at the top, under a path that only the host has.
    for (path group = own_cgroup(root, names);; group = group.parent_path()) {
      const auto use = cgroup_use(root / names.mount / group.relative_path(), names);
      if (use && use->limit < host && (!tightest || use->percent() > tightest->percent())) {
        tightest = use;
      }
      if (!group.has_relative_path()) break;
    }
  }
  if (tightest) return *tightest;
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
