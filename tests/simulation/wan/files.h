#pragma once

#include <doctest/doctest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

namespace covey::sim {

/// A folder that lasts as long as the test.
class Files {
 public:
  Files() { REQUIRE(mkdtemp(folder_.data()) != nullptr); }
  ~Files() { std::filesystem::remove_all(folder_); }

  std::string path(const std::string& name) const { return folder_ + "/" + name; }

  std::string write(const std::string& name, const std::string& contents) const {
    std::filesystem::create_directories(std::filesystem::path(path(name)).parent_path());
    std::ofstream(path(name), std::ios::binary) << contents;
    return path(name);
  }

 private:
  std::string folder_ = std::filesystem::temp_directory_path() / "covey-wan-XXXXXX";
};

}  // namespace covey::sim
