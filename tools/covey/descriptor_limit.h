#pragma once

#include <sys/resource.h>

#include <algorithm>

namespace covey::tool {

/// Raises the soft limit on open files as far towards `wanted` as it may go. Returns the hard
/// limit.
inline rlim_t raise_descriptor_limit(rlim_t wanted) {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return 0;
  limit.rlim_cur = std::clamp(wanted, limit.rlim_cur, limit.rlim_max);
  setrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_max;
}

}  // namespace covey::tool
