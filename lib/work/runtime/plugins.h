#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "config/settings.h"
#include "covey/extensions.h"
#include "covey/log.h"

namespace covey::runtime {

struct PluginSettings {
  std::vector<std::string> folders;
  PluginContext context;
  bool accepts_deployed = false;
  /// How long a deployed plug-in may take to load.
  Duration timeout = std::chrono::seconds(10);
};

/// Reads the keys about plug-ins for the node of that name.
PluginSettings read_plugin_settings(config::Settings& keys, const std::string& node,
                                    bool shared_store);

/// Loads every `*.so` in the plug-in folders, in order of name, and lets it add to
/// `extensions`. Of two files with one name, only that in the later folder is loaded. Returns the
/// files' names without `.so`. Throws `ConfigError`, which names the file. Libraries stay loaded
/// until the process ends.
std::vector<std::string> load_plugins(const PluginSettings& settings, Extensions& extensions,
                                      const LogSink& log);

/// Loads a library from sealed memory, where no other process can change it, and returns what it
/// registers. It shares no variables with earlier builds, and stays loaded until the process ends.
/// Throws `Error` for a fault of the plug-in, and `std::system_error` for one of this machine.
Extensions load_plugin_from_memory(std::string library, const PluginContext& context);

}  // namespace covey::runtime
