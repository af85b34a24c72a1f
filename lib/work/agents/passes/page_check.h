#pragma once

#include <span>
#include <string>
#include <vector>

#include "covey/agent.h"

// These checks find, from one page, a getJobs that would skip jobs. Both throw `ConfigError`.
namespace covey::agents {

void check_keys_distinct(std::span<const Job> page);

/// Checks that the keys rise or fall, as numbers or as text. Only the data source knows how it
/// sorts text, so this checks only keys that differ in nothing but a number at their end.
void check_keys_ordered(std::span<const Job> page);

/// Removes the jobs that have one of these keys.
void remove_keys(std::vector<Job>& page, std::span<const std::string> keys);

}  // namespace covey::agents
