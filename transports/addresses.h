#pragma once

#include <string>
#include <vector>

#include "covey/attributes.h"
#include "covey/endpoint.h"

namespace covey {

/// One address of this host.
struct LocalAddress {
  Endpoint endpoint;
  std::string interface;
  unsigned index = 0;  ///< Of the interface; it scopes link-local IPv6 addresses.
};

bool is_link_local(const Endpoint& endpoint);

/// The addresses of a name, IPv4 first; none if it is unknown. Blocks.
std::vector<Endpoint> look_up_host(const std::string& name);

/// Those on interfaces that are up, unless `even_if_down`.
std::vector<LocalAddress> local_addresses(bool even_if_down = false);

/// What `bind_addr` and `bind_interface` choose among `candidates`, with a preference for one
/// family. Throws `ConfigError` if nothing fits.
LocalAddress choose_address(const std::string& bind_addr, const std::string& bind_interface,
                            std::vector<LocalAddress> candidates, Endpoint::Family preferred);

/// The same for a transport on this host.
LocalAddress bind_address(const Attributes& attributes,
                          Endpoint::Family preferred = Endpoint::Family::v4);

/// What `external_addr` names, in any form that `bind_addr` has, with the IP version and port of
/// `bound`. It need not be an address of this host. Throws `ConfigError` if nothing fits.
Endpoint external_address(const std::string& external_addr, const Endpoint& bound);

/// `bound`, with `external_addr` and `external_port` applied.
Endpoint advertised_address(const Attributes& attributes, const Endpoint& bound);

}  // namespace covey
