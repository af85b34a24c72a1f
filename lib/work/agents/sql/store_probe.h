#pragma once

#include <string>
#include <vector>

#include "agents/settings.h"
#include "store/sql/database.h"

// These find out whether a jobs' database is the store, however the two URLs are spelt.
namespace covey::agents {

bool is_same_sqlite_file(const std::string& url, const std::string& other_url);

/// As `store::sql::database_identity`, and for ODBC too.
std::string jobs_database_identity(store::sql::Connection& db, const std::string& url);

/// Returns false if the URLs alone show that the two databases differ.
bool may_be_the_store(const std::string& jobs_url, const std::string& store_url);
/// Asks both databases if need be. Throws `store::Unreachable`.
bool is_the_store(const std::string& jobs_url, const std::string& store_url);

/// The name by which a transaction in `jobs` reaches the table of the store's queue, or nothing if
/// `jobs` is another database. Throws `ConfigError` if it is the same, but its user may not change
/// that table.
std::string find_queue_table(store::sql::Database& jobs, const std::string& jobs_url,
                             const std::string& store_url);

/// Switches an agent from the default `store` queue to `group` if its database turns out not to be
/// the store. An agent whose database does not answer keeps the `store` queue.
void settle_default_queues(std::vector<AgentSettings>& agents, const std::string& store_url);

}  // namespace covey::agents
