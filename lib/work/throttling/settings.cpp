#include "throttling/settings.h"

#include "config/settings.h"
#include "config/text.h"
#include "covey/error.h"
#include "throttling/schedule.h"

namespace covey::throttling {
namespace {

using namespace std::chrono_literals;

std::string throttling_key(const char* name) {
  return std::string("jppf.node.throttling.") + name;
}

/// Returns a built-in plug-in's settings if its switch is on. Otherwise it reports the written keys
/// among `names` as ignored.
template <typename T>
std::optional<T> if_active(config::Settings& keys, const char* switch_name, T settings,
                           std::initializer_list<std::string> names) {
  const std::string key = throttling_key(switch_name);
  if (keys.boolean(key, false)) return settings;
  for (const std::string& name : names) {
    if (keys.has(name)) keys.ignore(name, key + " is not true");
  }
  return std::nullopt;
}

std::optional<MemorySettings> read_memory(config::Settings& keys) {
  const auto threshold = throttling_key("memory.threshold");
  const auto times = throttling_key("memory.threshold.maxNbTimesFalse");
  const std::string limit = "node.memoryLimit";
  MemorySettings memory;
  memory.threshold = keys.decimal(threshold, memory.threshold, 0, 100);
  memory.max_times_false = static_cast<int>(keys.integer(times, memory.max_times_false, 1));
  memory.limit = keys.size(limit, 0);
  return if_active(keys, "memory.threshold.active", memory, {threshold, times, limit});
}

std::optional<double> read_cpu(config::Settings& keys) {
  const auto threshold = throttling_key("cpu.threshold");
  return if_active(keys, "cpu.threshold.active", keys.decimal(threshold, 90, 0, 100), {threshold});
}

std::optional<DiskSettings> read_disk(config::Settings& keys) {
  const auto path = throttling_key("disk.path");
  const auto min_free = throttling_key("disk.minFree");
  DiskSettings disk;
  disk.path = config::trim(keys.text(path, disk.path));
  disk.min_free = keys.size(min_free, disk.min_free);
  return if_active(keys, "disk.active", disk, {path, min_free});
}

}  // namespace

std::optional<WindowSettings> read_windows(config::Settings& keys, const std::string& prefix) {
  const auto checked = [&](const char* name, const auto& check) {
    const std::string written = keys.text(prefix + name);
    std::string text(config::trim(std::string_view(written).substr(0, written.find('#'))));
    try {
      check(text);
    } catch (const ConfigError& error) {
      keys.reject(prefix + name, error.what());
    }
    return text;
  };
  WindowSettings windows{checked("windows.accept", parse_windows),
                         checked("windows.refuse", parse_windows),
                         checked("windows.zone", check_zone)};
  if (!windows.accept.empty() || !windows.refuse.empty()) return windows;
  if (!windows.zone.empty()) keys.ignore(prefix + "windows.zone", "no window is set");
  return std::nullopt;
}

Settings read_settings(config::Settings& keys) {
  Settings settings;
  settings.period = keys.duration(throttling_key("check.period"), settings.period, 1ms, 24h);
  settings.timeout = keys.duration(throttling_key("check.timeout"), settings.timeout, 200ms, 1h);
  settings.memory = read_memory(keys);
  settings.cpu_threshold = read_cpu(keys);
  settings.disk = read_disk(keys);
  settings.windows = read_windows(keys, throttling_key(""));

  return settings;
}

}  // namespace covey::throttling
