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
  while (!key.empty() && key.back() >= '0' && key.back() <= '9') key.remove_suffix(1);
  return key;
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

/// Orders keys by length and then as text. Numbers and keys of one length rise in this order, and
/// comparing them costs far less than a hash table does.
bool comes_before(std::string_view one, std::string_view other) {
  return one.size() != other.size() ? one.size() < other.size() : one < other;
}

}  // namespace

void remove_keys(std::vector<Job>& page, std::span<const std::string> keys) {
  if (keys.empty()) return;
  const std::string& highest = *std::ranges::max_element(keys, comes_before);
  if (std::ranges::all_of(page, std::bind_front(comes_before, highest), &Job::key)) return;
  const std::unordered_set<std::string_view> unwanted(keys.begin(), keys.end(), keys.size());
  std::erase_if(page, [&](const Job& job) { return unwanted.contains(job.key); });
}

void check_keys_distinct(std::span<const Job> page) {
  if (std::ranges::adjacent_find(page, std::not_fn(comes_before), &Job::key) == page.end()) return;
  std::unordered_set<std::string_view> seen(page.size());
  for (const Job& job : page) {
    if (job.key.empty() || seen.insert(job.key).second) continue;
    throw ConfigError(fmt::format(
        "several records have the key '{}', and only one of them would run; the key must be unique",
        config::excerpt(job.key)));
  }
}

void check_keys_ordered(std::span<const Job> page) {
  if (std::ranges::is_sorted(page, {}, &Job::key)) return;
  const auto comparable = [&](const Job& job) {
    return !job.key.empty() && before_number(job.key) == before_number(page.front().key);
  };
  if (!std::ranges::all_of(page, comparable)) return;
  if (rises_or_falls(page, by_number) || rises_or_falls(page, &Job::key)) return;
  throw ConfigError(
      "the records are not in order of key, so going on from the last key would skip some");
}

}  // namespace covey::agents
