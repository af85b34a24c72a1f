#pragma once

#include <string>
#include <vector>

namespace covey {

struct PostgresAddress {
  std::string uri;                   ///< For libpq. May hold a password.
  std::vector<std::string> ignored;  ///< The parameters that only the Java driver knows.
};

/// Reads a `jdbc:postgresql:` URL, or a `postgresql://` URI, which is taken as it is.
/// Throws a `ConfigError` that repeats no password.
PostgresAddress read_jdbc_url(const std::string& url);

}  // namespace covey
