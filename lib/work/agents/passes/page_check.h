#pragma once

#include <span>

#include "covey/agent.h"

// What one page shows of a getJobs that would leave jobs out. Both throw `ConfigError`.
namespace covey::agents {

void check_keys_distinct(std::span<const Job> page);

/// Only the source knows how it sorts text, so this judges keys that differ in nothing but a number
/// at their end. They may rise or fall, as numbers or as text.
void check_keys_ordered(std::span<const Job> page);

}  // namespace covey::agents
