#pragma once

#include <doctest/doctest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

#include "config/settings.h"

/// The report, one key a line.
inline std::string report_of(const covey::config::Settings& settings) {
  std::string lines;
  for (const covey::config::KeyReport& key : settings.report()) lines += key.to_string() + "\n";
  return lines;
}

/// What became of the last line with this key.
inline covey::config::KeyReport report_on(const covey::config::Settings& settings,
                                          const std::string& key) {
  covey::config::KeyReport last;
  for (const covey::config::KeyReport& one : settings.report()) {
    if (one.key == key) last = one;
  }
  REQUIRE_MESSAGE(last.key == key, report_of(settings));
  return last;
}

struct PropertiesFolder {
  PropertiesFolder() { REQUIRE(mkdtemp(path.data()) != nullptr); }
  ~PropertiesFolder() { std::filesystem::remove_all(path); }
  void write(const std::string& name, const std::string& text) const {
    const std::filesystem::path file = path + "/" + name;
    create_directories(file.parent_path());
    std::ofstream(file) << text;
  }
  covey::config::Settings load(const covey::config::Variables& defines = {}) const {
    return covey::config::Settings::load({path}, defines);
  }

  std::string path = std::filesystem::temp_directory_path() / "covey-test-XXXXXX";
};
