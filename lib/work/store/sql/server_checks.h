#pragma once

#include <string>
#include <vector>

#include "store/sql/connection.h"

// What Covey asks of a PostgreSQL server's settings. On SQLite these find nothing.
namespace covey::store {

/// Throws `ConfigError` if the database cannot hold every name and key.
void check_new_store(sql::Connection& db, const std::string& location);
/// Returns a sentence for each setting under which the server may refuse or lose work.
std::vector<std::string> server_warnings(sql::Connection& db);

}  // namespace covey::store
