#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "covey/export.h"

namespace covey {

/// An IP address and port. A plain value; the default one is empty and names no place.
struct COVEY_API Endpoint {
  enum class Family : std::uint8_t { none, v4, v6 };

  std::array<std::uint8_t, 16> address{};  ///< Network order; IPv4 fills the first four bytes.
  std::uint16_t port = 0;
  Family family = Family::none;

  /// Reads an IPv4 or IPv6 literal. Looks up no name.
  static std::optional<Endpoint> parse(std::string_view host, std::uint16_t port);

  bool empty() const { return family == Family::none; }
  bool is_loopback() const;
  bool is_multicast() const;
  Endpoint with_port(std::uint16_t other) const { return {address, other, family}; }
  /// The address alone, as a literal.
  std::string host() const;
  /// `host[port]`, as stacks write it.
  std::string to_string() const;

  auto operator<=>(const Endpoint&) const = default;
};

}  // namespace covey
