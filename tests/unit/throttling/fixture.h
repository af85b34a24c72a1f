#pragma once

#include <doctest/doctest.h>

#include <filesystem>
#include <fstream>
#include <string>

#include "config/settings.h"
#include "covey/error.h"
#include "support/databases/databases.h"
#include "throttling/settings.h"

namespace covey::throttling {

inline void write_file(const std::filesystem::path& file, const std::string& text) {
  std::filesystem::create_directories(file.parent_path());
  std::ofstream(file) << text;
}

/// A key that starts with a dot stands for one under `jppf.node.throttling`.
inline config::Settings keys_of(const std::map<std::string, std::string>& written) {
  config::Variables defines;
  for (const auto& [key, value] : written) {
    defines[key.starts_with('.') ? "jppf.node.throttling" + key : key] = value;
  }
  return config::Settings::load({}, defines);
}

inline Settings settings_of(const std::map<std::string, std::string>& written) {
  config::Settings keys = keys_of(written);
  Settings settings = read_settings(keys);
  keys.check();
  return settings;
}

}  // namespace covey::throttling
