#pragma once

#include <string>
#include <vector>

#include "config/settings.h"
#include "covey/extensions.h"
#include "covey/log.h"

namespace covey::runtime {

struct PluginSettings {
  std::vector<std::string> folders;
  PluginContext context;
};

/// Reads `node.plugins` and `plugin.*` for the node of that name.
PluginSettings read_plugin_settings(config::Settings& keys, const std::string& node);

/// Loads every `*.so` in the plug-in folders, in order of name, and lets it add to
/// `extensions`. Of two files with one name, only that in the later folder is loaded. Throws
/// `ConfigError`, which names the file. Libraries stay loaded until the process ends.
void load_plugins(const PluginSettings& settings, Extensions& extensions, const LogSink& log);

}  // namespace covey::runtime
