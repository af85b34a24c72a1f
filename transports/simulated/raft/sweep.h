#pragma once

#include "simulated/sweep.h"

namespace covey::sim {

/// Runs voters and clients under a workload through the faults that the seed chooses: of the
/// network, of processes, of clocks and of disks, and changes of voters. It then ends the faults,
/// and requires progress, unless a majority of the logs was lost. `options.members` is the number
/// of voters, and `options.stack` is not used.
SeedResult run_raft_seed(const Registry& registry, std::uint64_t seed,
                         const SeedOptions& options = {});

}  // namespace covey::sim
