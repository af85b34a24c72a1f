#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "covey/clock.h"
#include "covey/extensions.h"

namespace covey::config {
class Settings;
}

namespace covey::throttling {

struct MemorySettings {
  double threshold = 90;    ///< Percent of the limit.
  int max_times_false = 3;  ///< Refusals in a row after which memory is released.
  std::int64_t limit = 0;   ///< Bytes. Zero stands for the cgroup's limit, or else the host's.
};

struct WindowSettings {
  std::string accept;  ///< Empty means always.
  std::string refuse;
  std::string zone;  ///< Empty means the host's.
};

struct DiskSettings {
  std::string path = ".";
  std::int64_t min_free = 1'000'000'000;
};

/// The built-in plug-ins are on where they have a value.
struct Settings {
  Duration period = std::chrono::seconds(2);
  /// How long a plug-in may take over an answer before it counts as hanging.
  Duration timeout = std::chrono::seconds(5);
  std::optional<MemorySettings> memory;
  std::optional<WindowSettings> windows;
  std::optional<double> cpu_threshold;
  std::optional<DiskSettings> disk;
};

/// Reads `windows.accept`, `windows.refuse` and `windows.zone` after the prefix, which ends with a
/// dot. Returns nothing if no window is set. Faults are recorded in `keys`.
std::optional<WindowSettings> read_windows(config::Settings& keys, const std::string& prefix);

/// Reads `jppf.node.throttling.*` and `node.memoryLimit`. Faults are recorded in `keys`.
Settings read_settings(config::Settings& keys);

}  // namespace covey::throttling
