#pragma once

#include <string>

#include "store/sql/database.h"

// Whether a jobs' database is the store, however the two URLs are spelt.
namespace covey::agents {

bool is_same_sqlite_file(const std::string& url, const std::string& other_url);

/// The name by which a transaction in `jobs` reaches the table of the store's queue, or nothing if
/// `jobs` is another database. Throws `ConfigError` if it is the same, but its user may not change
/// that table.
std::string find_queue_table(store::sql::Database& jobs, const std::string& jobs_url,
                             const std::string& store_url);

}  // namespace covey::agents
