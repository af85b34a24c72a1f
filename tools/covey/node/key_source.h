#pragma once

#include "command.h"
#include "config/settings.h"
#include "node/configuration.h"

namespace covey::tool {

/// The options by which a command is given a node's settings.
struct KeySource {
  std::vector<std::string> paths;
  Defines defines;

  std::vector<Option> options() {
    return {{"--config", &paths, "A properties file, or a folder of them; later wins"},
            {"-D", &defines, "Sets a key, over all files"}};
  }
  config::Settings load() const { return config::Settings::load(paths, defines); }
};

}  // namespace covey::tool
