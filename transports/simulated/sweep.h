#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "stack/registry.h"

namespace covey::sim {

struct SeedOptions {
  std::string stack;        ///< If empty, the seed chooses.
  std::size_t members = 0;  ///< If 0, the seed chooses.
  std::function<void(std::string_view)> trace;
};

struct SeedResult {
  std::string failure;  ///< Empty if every promise held and the group converged.
  std::uint64_t trace_digest = 0;
};

/// Runs a group under traffic through the faults that the seed chooses, then ends the faults and
/// demands one view, all that is owed, and traffic between all pairs.
SeedResult run_seed(const Registry& registry, std::uint64_t seed, const SeedOptions& options = {});

}  // namespace covey::sim
