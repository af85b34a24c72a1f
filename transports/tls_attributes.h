#pragma once

#include <vector>

#include "covey/attributes.h"

namespace covey {

/// The `tls.*` rows of TCP and TUNNEL.
std::vector<Attribute> tls_attributes();
/// Throws `ConfigError` unless they ask for complete mutual TLS, or for none.
void validate_tls(const Attributes& attributes);

}  // namespace covey
