#include "agents/passes/page_check.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <random>
#include <set>

#include "covey/error.h"

namespace covey::agents {
namespace {

/// Short keys over few characters, so that they often repeat. Half of the lists rise as numbers.
std::vector<std::string> random_keys(std::mt19937& dice) {
  std::vector<unsigned> numbers(dice() % 6);
  for (unsigned& number : numbers) number = dice() % 25;
  if (dice() % 2 == 0) std::ranges::sort(numbers);
  std::vector<std::string> keys;
  keys.reserve(numbers.size());
  for (const unsigned number : numbers) keys.push_back(std::to_string(number));
  return keys;
}

TEST_CASE("repeated and unfinished keys are found in whatever order they come") {
  std::mt19937 dice(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): a failure must repeat
  for (int round = 0; round < 2000; ++round) {
    std::vector<std::string> keys = random_keys(dice);
    std::vector<Job> page;
    page.reserve(keys.size());
    for (const std::string& key : keys) page.push_back({key});
    if (std::set(keys.begin(), keys.end()).size() == keys.size()) {
      REQUIRE_NOTHROW(check_keys_distinct(page));
    } else {
      REQUIRE_THROWS_AS(check_keys_distinct(page), ConfigError);
    }

    const std::vector<std::string> unfinished = random_keys(dice);
    remove_keys(page, unfinished);
    std::erase_if(keys, [&](const auto& key) { return std::ranges::count(unfinished, key) > 0; });
    REQUIRE(std::ranges::equal(page, keys, {}, &Job::key));
  }
}

}  // namespace
}  // namespace covey::agents
