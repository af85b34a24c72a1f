#include "agents/passes/page_check.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <unordered_set>

#include "config/text.h"
#include "covey/error.h"

namespace covey::agents {
namespace {

std::string_view before_number(std::string_view key) {
  return key.substr(0, key.find_last_not_of("0123456789") + 1);
}

/// Returns a sort key that orders jobs by the number at the end of their key, of any length.
std::pair<std::size_t, std::string_view> by_number(const Job& job) {
  std::string_view digits = std::string_view(job.key).substr(before_number(job.key).size());
  digits.remove_prefix(std::min(digits.find_first_not_of('0'), digits.size()));
  return {digits.size(), digits};
}

bool rises_or_falls(std::span<const Job> page, auto order) {
  return std::ranges::is_sorted(page, std::less(), order) ||
         std::ranges::is_sorted(page, std::greater(), order);
}

}  // namespace

void check_keys_distinct(std::span<const Job> page) {
  std::unordered_set<std::string_view> seen(page.size());
  for (const Job& job : page) {
    if (job.key.empty() || seen.insert(job.key).second) continue;
    throw ConfigError(fmt::format(
        "several records have the key '{}', and only one of them would run; the key must be unique",
        config::excerpt(job.key)));
  }
}

void check_keys_ordered(std::span<const Job> page) {
  const auto comparable = [&](const Job& job) {
    return !job.key.empty() && before_number(job.key) == before_number(page.front().key);
  };
  if (!std::ranges::all_of(page, comparable)) return;
  if (rises_or_falls(page, by_number) || rises_or_falls(page, &Job::key)) return;
  throw ConfigError(
      "the records are not in order of key, so going on from the last key would skip some");
}

}  // namespace covey::agents
