#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>
#include <system_error>

namespace covey {

/// A private temporary folder, which is deleted with its contents when this object is destroyed.
class ScratchFolder {
 public:
  explicit ScratchFolder(const std::string& purpose) {
    std::string pattern =
        absolute(std::filesystem::temp_directory_path()) / ("covey-" + purpose + "-XXXXXX");
    if (mkdtemp(pattern.data()) == nullptr)
      throw std::system_error(errno, std::generic_category(), "cannot create " + pattern);
    path_ = pattern;
  }
  ~ScratchFolder() {
    std::error_code ignored;
    remove_all(path_, ignored);
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace covey
