#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "covey/error.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size);

namespace covey::fuzz {

inline std::string_view as_text(const std::uint8_t* data, std::size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

/// A reader may refuse its input in one way only. Any other exception ends the program.
template <typename Read>
int read_or_refuse(Read read) {
  try {
    read();
  } catch (const ConfigError&) {
    return 0;
  }
  return 0;
}

}  // namespace covey::fuzz
