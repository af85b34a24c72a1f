#include "node/own_files.h"

#include <set>

#include "config/text.h"
#include "store/sql/url.h"
#include "store/sqlite/sqlite_file.h"

namespace covey::node {
namespace {

void add_database(const std::string& url, std::set<std::string>& names) {
  if (!url.starts_with("sqlite:")) return;
  for (const char* suffix : store::sql::store_file_suffixes)
    names.insert(store::sql::sqlite_path(url) + suffix);
}

}  // namespace

std::vector<std::filesystem::path> own_files(const config::Settings& keys,
                                             const std::string& store_url) {
  // This fills every value, so that `files` knows each `${file:PATH}`.
  const config::Variables values = keys.variables();
  std::set<std::string> names = keys.files();
  add_database(store_url, names);
  for (const auto& [key, value] : values) {
    if (key.ends_with("File") || key.ends_with(".bpml")) names.emplace(config::trim(value));
    if (key.ends_with(".database")) add_database(value, names);
  }
  names.erase("");
  std::set<std::filesystem::path> paths;
  std::error_code ignored;
  for (const std::string& name : names) {
    const std::filesystem::path path = std::filesystem::absolute(name, ignored);
    paths.insert({path, std::filesystem::weakly_canonical(path, ignored)});
  }
  return {paths.begin(), paths.end()};
}

}  // namespace covey::node
