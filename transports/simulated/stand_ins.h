#pragma once

#include <string>
#include <vector>

#include "stack/resolve.h"

namespace covey::sim {

/// Makes a stack that was written for real hosts run on so many simulated machines, and keeps it
/// away from the folders, databases and sites that it names. Returns a note on each change.
std::vector<std::string> fit_to_simulator(ResolvedStack& stack, std::size_t machines);

}  // namespace covey::sim
