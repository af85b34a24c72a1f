#pragma once

#include <cstdint>
#include <filesystem>

// These read the use of memory and processors from Linux's `proc` and `sys` folders under `root`.
// Each throws `Error` if a file cannot be read.
namespace covey::throttling {

struct MemoryUse {
  std::int64_t used = 0;
  std::int64_t limit = 0;

  double percent() const { return 100.0 * static_cast<double>(used) / static_cast<double>(limit); }
};

/// Returns the resident memory of this process.
std::int64_t resident_bytes(const std::filesystem::path& root);
/// Returns the memory use of the fullest of this process's cgroups that have a limit, or that of
/// the host if none has. File caches do not count as used, since the kernel drops them at need.
MemoryUse fullest_memory(const std::filesystem::path& root);

/// Returns how many processors this process can keep busy: those that it may run on, or fewer if
/// one of its cgroups has a quota. Does not throw.
int usable_cores(const std::filesystem::path& root);

/// Clock ticks, summed over all of the host's processors since the host started.
struct CpuTicks {
  std::int64_t busy = 0;
  std::int64_t total = 0;
};

CpuTicks cpu_ticks(const std::filesystem::path& root);

}  // namespace covey::throttling
