#include "config/near_miss.h"

#include <algorithm>

#include "config/text.h"

namespace covey::config {
namespace {

std::string first_word(const std::string& key) {
  return key.substr(0, key.find('.'));
}

/// The known key that `key` is the beginning of, as `security.key` is of `security.keyFile`.
std::string completion(const std::string& key, const std::vector<std::string>& known) {
  constexpr std::size_t least_letters = 3;
  const std::size_t dot = key.rfind('.');
  if (dot == std::string::npos || key.size() - dot <= least_letters) return {};
  const std::string start = lower(key);
  const auto found = std::ranges::find_if(known, [&](const std::string& candidate) {
    return is_own_key(candidate) && lower(candidate).starts_with(start);
  });
  return found == known.end() ? std::string() : *found;
}

}  // namespace

bool is_vital_key(const std::string& key) {
  return key == "store.url" || key.starts_with("admin.token") || key.starts_with("security.") ||
         key.ends_with("property_string");
}

bool is_own_key(const std::string& key) {
  static const std::vector<std::string> families{
      "admin", "agent",    "cluster",  "intake",  "node", "plugin", "process",
      "queue", "schedule", "security", "service", "step", "store"};
  return std::ranges::count(families, first_word(key)) > 0;
}

NearMiss find_near_miss(const std::string& key, const std::vector<std::string>& known) {
  if (key.starts_with("covey.") && std::ranges::count(known, key.substr(6)) > 0)
    return {key.substr(6), true, true};
  std::string meant = closest(key, known);
  if (meant.empty()) meant = completion(key, known);
  if (meant.empty()) return {};
  const bool same_family =
      first_word(key) == key || !closest(first_word(key), {first_word(meant)}).empty();
  return {meant, is_vital_key(meant) || (is_own_key(meant) && same_family), is_vital_key(meant)};
}

}  // namespace covey::config
