#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string>

// Fixed-width integers on the wire, high byte first.
namespace covey {

template <std::unsigned_integral T>
void store_integer(char* out, T value) {
#pragma GCC unroll 8
  for (std::size_t i = 0; i < sizeof(T); ++i) {
    out[i] = static_cast<char>(value >> (8 * (sizeof(T) - 1 - i)));
  }
}

template <std::unsigned_integral T>
void append_integer(std::string& out, T value) {
  char bytes[sizeof(T)];
  store_integer(bytes, value);
  out.append(bytes, sizeof(T));
}

template <std::unsigned_integral T>
T load_integer(const char* in) {
  std::uint64_t value = 0;
#pragma GCC unroll 8
  for (std::size_t i = 0; i < sizeof(T); ++i) value = value << 8 | static_cast<std::uint8_t>(in[i]);
  return static_cast<T>(value);
}

}  // namespace covey
