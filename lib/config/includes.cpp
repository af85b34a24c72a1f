#include "config/includes.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <vector>

#include "config/text.h"
#include "covey/error.h"

namespace covey::config {
namespace {

std::vector<std::string> places_to_try(const std::filesystem::path& written,
                                       const std::filesystem::path& folder) {
  std::vector<std::string> places;
  for (const auto& base : {folder, folder / "..", std::filesystem::path()}) {
    // A link to a folder makes `..` lead elsewhere than its spelling suggests.
    const std::filesystem::path path = base / written;
    const std::filesystem::path tidy = path.lexically_normal();
    std::error_code absent;
    const std::string place = !exists(path, absent) || equivalent(path, tidy, absent) ? tidy : path;
    if (std::ranges::count(places, place) == 0) places.push_back(place);
  }
  return places;
}

std::filesystem::path find_included(const Property& directive, const std::string& written) {
  const std::vector<std::string> places =
      places_to_try(written, std::filesystem::path(directive.file).parent_path());
  std::string found;
  for (const std::string& place : places) {
    std::error_code absent;
    if (!std::filesystem::is_regular_file(place, absent)) continue;
    if (found.empty()) {
      found = place;
    } else if (read_text_file(place, max_properties_bytes) !=
               read_text_file(found, max_properties_bytes)) {
      throw ConfigError(
          fmt::format("it could mean {} or {}, which differ; write the whole path", found, place));
    }
  }
  if (found.empty()) {
    throw ConfigError(
        fmt::format("there is no file {}; supply it, or delete the line", join(places, " or ")));
  }
  return found;
}

}  // namespace

std::optional<std::filesystem::path> included_file(const Property& directive) {
  static const RE2 include(R"(#!include(?:\s+(\S+)\s*(.*))?)");
  std::string source, written;
  if (!RE2::FullMatch(directive.key, include, &source, &written)) return std::nullopt;
  source = lower(source);
  if (source == "url" || source == "class") {
    throw ConfigError(
        fmt::format("a {} is not followed; save those keys in a "
                    "file, and write #!include file PATH",
                    source));
  }
  if (source != "file" || written.empty()) {
    throw ConfigError("an include is written #!include file PATH");
  }
  // The file may come from Windows.
  std::ranges::replace(written, '\\', '/');
  return find_included(directive, written);
}

bool resembles_include(const Property& directive) {
  static const RE2 similar(R"((?i)#!\s*include\s+(?:file|url|class)\s.*)");
  return !directive.key.starts_with("#!include") && RE2::FullMatch(directive.key, similar);
}

}  // namespace covey::config
