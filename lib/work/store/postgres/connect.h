#pragma once

#include <libpq-fe.h>

#include <memory>

#include "store/sql/connection.h"

namespace covey::store::sql {

using PostgresSession = std::unique_ptr<PGconn, void (*)(PGconn*)>;

/// Connects to the URL's server. Of several hosts it takes one that can be written to, and begins
/// with the one that served last. The caller must check the result's status.
PostgresSession open_session(const ConnectOptions& options);

}  // namespace covey::store::sql
