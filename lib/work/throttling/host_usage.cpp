#include "throttling/host_usage.h"

#include <fmt/core.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <optional>
#include <sstream>
#include <string>
#include <thread>

#include "covey/error.h"

namespace covey::throttling {
namespace {

using std::filesystem::path;

/// The names of the files and fields that report memory, which differ between cgroups v1 and v2.
struct CgroupNames {
  const char* controller;
  const char* mount;
  const char* limit;
  const char* usage;
  std::array<const char*, 2> caches;
};

constexpr std::array<CgroupNames, 2> cgroup_versions{{
    {"", "sys/fs/cgroup", "memory.max", "memory.current", {"active_file", "inactive_file"}},
    {"memory",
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

/// `controller` is empty for cgroups v2. In v1, several may share one line.
path own_cgroup(const path& root, std::string_view controller) {
  std::ifstream lines(root / "proc/self/cgroup");
  for (std::string line; std::getline(lines, line);) {
    std::istringstream parts(line);
    std::string number;
    std::string controllers;
    std::string group;
    std::getline(std::getline(std::getline(parts, number, ':'), controllers, ':'), group);
    if (("," + controllers + ",").find(fmt::format(",{},", controller)) != std::string::npos)
      return group;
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
    for (path group = own_cgroup(root, names.controller);; group = group.parent_path()) {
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

int usable_cores(const path& root) {
  cpu_set_t allowed;
  std::int64_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                           ? CPU_COUNT(&allowed)
                           : std::thread::hardware_concurrency();
  const auto limit = [&](std::int64_t quota, std::int64_t period) {
    if (quota > 0 && period > 0) cores = std::min(cores, (quota + period - 1) / period);
  };
  for (path group = own_cgroup(root, "");; group = group.parent_path()) {
    std::int64_t quota = 0;
    std::int64_t period = 0;
    std::ifstream(root / "sys/fs/cgroup" / group.relative_path() / "cpu.max") >> quota >> period;
    limit(quota, period);
    if (!group.has_relative_path()) break;
  }
  for (path group = own_cgroup(root, "cpu");; group = group.parent_path()) {
    const path folder = root / "sys/fs/cgroup/cpu" / group.relative_path();
    limit(number_in_file(folder / "cpu.cfs_quota_us").value_or(0),
          number_in_file(folder / "cpu.cfs_period_us").value_or(0));
    if (!group.has_relative_path()) break;
  }
  return static_cast<int>(std::max<std::int64_t>(cores, 1));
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
