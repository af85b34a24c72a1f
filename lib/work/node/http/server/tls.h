#pragma once

#include <asio/ssl/context.hpp>
#include <optional>

#include "node/admin_options.h"

namespace covey::http {

/// Returns nothing if the options leave TLS off. Throws `ConfigError` for a bad certificate or key.
std::optional<asio::ssl::context> make_tls_context(const node::AdminOptions& options);

}  // namespace covey::http
