#pragma once

#include "stack/resolve.h"

namespace covey {

/// Advertised by a member on TCP that reaches those on TUNNEL.
inline constexpr const char* routers_key = "routers";

/// The named transport with its default attributes.
ResolvedLayer default_transport(const ResolvedStack& stack, std::string_view name);
/// A TUNNEL to those routers, with the TLS of the stack's own transport.
ResolvedLayer router_transport(const ResolvedStack& stack, const std::vector<HostPort>& routers);
/// The routers through which a member on TCP reaches those on TUNNEL. Empty for other transports.
std::vector<HostPort> routers_beside_tcp(const ResolvedLayer& transport);

}  // namespace covey
