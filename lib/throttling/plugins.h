#pragma once

#include "covey/extensions.h"
#include "covey/log.h"
#include "throttling/settings.h"

namespace covey::throttling {

/// Loads every `*.so` in the plug-in folders, in order of name, and lets it add to
/// `extensions`. Of two files with one name, only that in the later folder is loaded. Throws
/// `ConfigError`, which names the file. Libraries stay loaded until the process ends.
void load_plugins(const Settings& settings, Extensions& extensions, const LogSink& log);

}  // namespace covey::throttling
