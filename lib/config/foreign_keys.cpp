#include "config/foreign_keys.h"

#include <re2/re2.h>

#include <algorithm>
#include <vector>

#include "config/near_miss.h"
#include "config/text.h"

namespace covey::config {
namespace {

using RowPatterns = std::vector<std::pair<std::string, const ForeignKey*>>;

RowPatterns patterns_of(const char* ForeignKey::* column, bool honoured) {
  RowPatterns patterns;
  for (const ForeignKey& row : foreign_keys()) {
    if ((*row.setting != '\0') != honoured) continue;
    for (std::string& one : split(row.*column, " ")) patterns.emplace_back(std::move(one), &row);
  }
  return patterns;
}

const ForeignKey* first_row(const RowPatterns& patterns, const std::string& name) {
  const auto found = std::ranges::find_if(
      patterns, [&](const auto& entry) { return matches(entry.first.c_str(), name); });
  return found == patterns.end() ? nullptr : found->second;
}

/// An override may also name the tuning utility's file.
std::string table_name(const std::string& key) {
  return key.starts_with("tuning.") ? key.substr(7) : without_file_prefix(key);
}

}  // namespace

bool ForeignKey::is_harmless(const std::string& value) const {
  const std::string word = lower(trim(std::string_view(value).substr(0, value.find(" #"))));
  return word.empty() || std::ranges::count(split(harmless, " "), word) > 0;
}

std::string without_file_prefix(const std::string& key) {
  for (const std::string_view prefix : {"noapp.", "jgroups_cluster."}) {
    if (key.starts_with(prefix)) return key.substr(prefix.size());
  }
  // The keys of yfs.properties begin with "yfs." themselves.
  return key.starts_with("yfs.yfs.") ? key.substr(4) : key;
}

std::string file_stem(const std::filesystem::path& file) {
  const std::string name = file.filename();
  return name.substr(0, name.find(".properties"));
}

bool is_replaced_file(const std::string& stem) {
  return stem == "noapp" || stem == "jgroups_cluster" || stem == "jppf-node" ||
         stem.ends_with("tuning");
}

std::string stem_of_original(const std::filesystem::path& file) {
  static const RE2 backup(
      R"((?:copy of )?(noapp|jgroups_cluster|jppf-node|tuning|(?:customer|system)_overrides))"
      R"((?:[ ._-]*(?:(?:old|bak|bkp|backup|copy|orig|original|saved?)\d*|\(\d+\)|\d{8}\d*|)"
      R"(\d{4}[._-]\d\d[._-]\d\d))*)");
  const std::string stem = lower(file_stem(file));
  std::string original;
  return RE2::FullMatch(stem, backup, &original) && original != stem ? original : "";
}

void translate(Property& property) {
  static const RE2 not_positive(R"(0+|-\d+)");
  property.setting = setting_named(property.key);
  const bool jppf = !property.setting.empty() && property.key.ends_with("processing.threads");
  if (jppf && RE2::FullMatch(property.value, not_positive)) property.value.clear();
}

std::string setting_named(const std::string& key) {
  // The tuning utility's names for these two are Covey's own.
  if (key == "tuning.MULTICAST_INTERVAL" || key == "tuning.SWITCH_INTERVAL") return table_name(key);
  static const RowPatterns patterns = patterns_of(&ForeignKey::keys, true);
  const ForeignKey* row = first_row(patterns, table_name(key));
  if (row == nullptr) return {};
  const std::string setting = row->setting;
  return setting.ends_with('.') ? setting + key.back() : setting;
}

const ForeignKey* find_foreign_key(const std::string& key) {
  static const RowPatterns patterns = patterns_of(&ForeignKey::keys, false);
  // The name of a user's step or agent may look like anything.
  return is_own_key(key) ? nullptr : first_row(patterns, table_name(key));
}

const ForeignKey* find_foreign_file(const Property& property) {
  static const RowPatterns patterns = patterns_of(&ForeignKey::files, false);
  static const ForeignKey other_part{.reason = "its file is for another part of Sterling"};
  const std::string stem = file_stem(property.file);
  if (stem.ends_with("_overrides")) {
    return first_row(patterns, property.key.substr(0, property.key.find('.')));
  }
  if (const ForeignKey* row = first_row(patterns, stem)) return row;
  return property.origin == Origin::shipped && !is_replaced_file(stem) ? &other_part : nullptr;
}

}  // namespace covey::config
