#include "bpml/files.h"

#include "process/bpml/reader.h"

namespace covey::tool {

std::vector<std::filesystem::path> bpml_files(const std::vector<std::string>& paths) {
  std::vector<std::filesystem::path> files;
  for (const std::string& path : paths) {
    std::error_code ignored;  // Reading the file gives the cause.
    if (!std::filesystem::is_directory(path, ignored)) {
      files.emplace_back(path);
      continue;
    }
    const std::vector<std::filesystem::path> found = process::bpml::files_in(path);
    if (found.empty()) throw ConfigError(path + " has no .bpml file");
    files.insert(files.end(), found.begin(), found.end());
  }
  return files;
}

process::Catalog read_catalog(config::Settings& keys) {
  Extensions extensions;
  return node::read_configuration(keys, extensions, [](LogLevel, std::string_view) {}).catalog;
}

}  // namespace covey::tool
