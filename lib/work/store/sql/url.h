#pragma once

#include <string>

#include "store/sql/connection.h"

namespace covey::store::sql {

/// Throws `ConfigError`, which quotes no password, unless the URL names a database.
Dialect dialect_of(const std::string& url);
/// The absolute path in a `sqlite:` URL.
std::string sqlite_path(const std::string& url);
/// For logs: an absolute path, or the URL without its password.
std::string location_of(const std::string& url);

}  // namespace covey::store::sql
