#pragma once

#include "simulated/sweep.h"

namespace covey::sim {

/// Runs nodes with processes and an agent through the faults that the seed chooses. It then ends
/// the faults, waits for all work to end, and checks `WorkPromises`. Of the options it takes
/// `members` and `trace`.
SeedResult run_work_seed(std::uint64_t seed, const SeedOptions& options = {});

}  // namespace covey::sim
