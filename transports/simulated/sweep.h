#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "stack/registry.h"

namespace covey::sim {

struct SeedOptions {
  std::string stack;        ///< If empty, the seed chooses.
  std::size_t members = 0;  ///< If 0, the seed chooses.
  std::function<void(std::string_view)> trace;
  std::map<std::string, std::string> variables;
};

struct SeedResult {
  std::string failure;  ///< Empty if every promise held and the group converged.
  std::uint64_t trace_digest = 0;
  std::vector<std::string> notes;  ///< How the given stack was changed to run here.
};

/// Runs a group under traffic through the faults that the seed chooses. It then ends the faults,
/// and requires one view, one leader, one state, the delivery of every promised message, and
/// traffic between all pairs. Unless a stack is given, the seed also chooses one kind of `Changes`.
SeedResult run_seed(const Registry& registry, std::uint64_t seed, const SeedOptions& options = {});

}  // namespace covey::sim
