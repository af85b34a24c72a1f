#pragma once

#include <cstdint>
#include <filesystem>

// What Linux says of memory and processors, in `proc` and `sys` under `root`. Each call throws
// `Error` if it cannot be read.
namespace covey::throttling {

struct MemoryUse {
  std::int64_t used = 0;
  std::int64_t limit = 0;

  double percent() const { return 100.0 * static_cast<double>(used) / static_cast<double>(limit); }
};

/// Of this process.
std::int64_t resident_bytes(const std::filesystem::path& root);
/// The fullest of this process's cgroups that have a limit, or else the host. File caches do not
/// count as used, since the kernel drops them at need.
MemoryUse tightest_memory(const std::filesystem::path& root);

/// Over all of the host's processors, since it started.
struct CpuTicks {
  std::int64_t busy = 0;
  std::int64_t total = 0;
};

CpuTicks cpu_ticks(const std::filesystem::path& root);

}  // namespace covey::throttling
