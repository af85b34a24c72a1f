#pragma once

#include <cstdint>
#include <cstdlib>
#include <string>

namespace covey::test {

/// How many seeds a simulated scenario runs: `usual`, unless COVEY_SEEDS gives a number.
inline std::uint64_t seed_count(std::uint64_t usual) {
  const char* wanted = std::getenv("COVEY_SEEDS");
  return wanted != nullptr ? std::stoull(wanted) : usual;
}

}  // namespace covey::test
