#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "agents/settings.h"
#include "agents/statement.h"
#include "store/sql/database.h"

namespace covey::agents {

/// An agent's `getJobs.sql` and `executeJob.sql`. Thread-safe. A statement that the database
/// refuses is reported with the key that holds it.
class SqlAgent {
 public:
  /// Connects only when there is work.
  SqlAgent(const AgentSettings& settings, const std::string& store_url);

  /// Throws `ConfigError` if `executeJob.sql` is faulty, without running it.
  void check_execute();
  /// Throws `ConfigError` if the query is faulty.
  std::vector<Job> get_jobs(std::string_view last_key, std::size_t limit);
  /// In one transaction, which begins with `first`. Returns how long the statements took.
  Duration execute(std::span<const Job> jobs, const store::sql::Database::Work& first);
  /// Throws unless a transaction could be run now.
  void probe();

  /// Whether the jobs' database is the store.
  bool in_store() const { return in_store_; }

 private:
  std::vector<Job> select(store::sql::Value last_key, std::size_t limit);
  void run(store::sql::Connection& db, std::span<const Job> jobs) const;
  std::string blame(const char* key, const std::exception& error) const;

  const AgentSettings settings_;
  const bool in_store_;
  const std::vector<Statement> query_;
  const std::vector<Statement> statements_;
  store::sql::Database reader_;
  store::sql::Database writer_;
};

}  // namespace covey::agents
