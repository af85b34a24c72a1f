#include "covey/endpoint.h"

#include <arpa/inet.h>
#include <fmt/core.h>

namespace covey {

std::optional<Endpoint> Endpoint::parse(std::string_view host, std::uint16_t port) {
  const bool v6 = host.find(':') != std::string_view::npos;
  Endpoint endpoint{.port = port, .family = v6 ? Family::v6 : Family::v4};
  // A zone such as %eth0 means nothing on another host; transports apply their own.
  const std::string literal(v6 ? host.substr(0, host.find('%')) : host);
  if (inet_pton(v6 ? AF_INET6 : AF_INET, literal.c_str(), endpoint.address.data()) != 1) return {};
  return endpoint;
}

bool Endpoint::is_loopback() const {
  constexpr std::array<std::uint8_t, 16> v6_loopback{0, 0, 0, 0, 0, 0, 0, 0,
                                                     0, 0, 0, 0, 0, 0, 0, 1};
  return family == Family::v4 ? address[0] == 127 : address == v6_loopback;
}

bool Endpoint::is_multicast() const {
  return family == Family::v4 ? address[0] >> 4 == 0xe : address[0] == 0xff;
}

std::string Endpoint::host() const {
  if (empty()) return {};
  char text[INET6_ADDRSTRLEN];
  return inet_ntop(family == Family::v6 ? AF_INET6 : AF_INET, address.data(), text, sizeof text);
}

std::string Endpoint::to_string() const {
  return fmt::format("{}[{}]", host(), port);
}

}  // namespace covey
