#pragma once

#include <cstdint>
#include <string_view>

namespace covey {

/// FNV-1a. Its values go on the wire, so unlike `std::hash` it is the same in every build.
constexpr std::uint64_t stable_hash(std::string_view text,
                                    std::uint64_t hash = 0xcbf29ce484222325) {
  for (const char c : text) hash = (hash ^ static_cast<std::uint8_t>(c)) * 0x100000001b3;
  return hash;
}

}  // namespace covey
