#pragma once

#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "agents/settings.h"
#include "agents/sql/jobs_database.h"
#include "agents/sql/paged_query.h"
#include "agents/sql/statement.h"
#include "store/sql/database.h"

namespace covey::agents {

/// A job's statement was cut short, as by a timeout or a lost connection. The cause may lie in the
/// job or in the database.
class Interrupted : public Error {
 public:
  using Error::Error;
};

/// This node's jobs' database is not the one that the pass fetches from.
class OtherDatabase : public ConfigError {
 public:
  using ConfigError::ConfigError;
};

/// An agent's `getJobs.sql` and `executeJob.sql`. Thread-safe. A statement that the database
/// refuses is reported with the key that holds it.
class SqlAgent {
 public:
  /// Connects only when there is work.
  SqlAgent(const AgentSettings& settings, std::string store_url,
           std::shared_ptr<JobsDatabase> database);

  /// Returns this node's claims on the jobs' database.
  Claims& claims() const { return database_->claims(); }

  /// Throws `ConfigError` if `executeJob.sql` is faulty, without running it. Throws
  /// `store::Unreachable` if the database is away or, on PostgreSQL, one of the tables is locked.
  void check_execute();
  /// Returns the `jobs_database_identity` of the jobs' database.
  std::string identity();
  /// Throws `ConfigError` if the query's text shows that it changes rows.
  void check_replay() const;
  /// Throws `ConfigError` if the query is faulty, or would leave rows out. For a `replay` it also
  /// does so if the query tries to change rows.
  std::vector<Job> get_jobs(std::string_view last_key, std::size_t limit, bool replay);
  /// Runs `first` and then the jobs in one transaction. Returns how long the jobs' statements took.
  /// Throws `Refused` for a fault of the jobs, `Interrupted` for what may be one, and another
  /// exception for what is not. Throws `OtherDatabase` unless `source` is empty or is the
  /// database's identity.
  Duration execute(std::span<const Job> jobs, const std::string& source,
                   const store::sql::Database::Work& first);

  /// Returns the name by which the jobs' transactions reach the table of the store's queue. It is
  /// empty unless the agent uses that queue and the jobs' database is the store. Throws
  /// `ConfigError` if the database user may not change the table.
  std::string queue_table();

 private:
  struct Rows {
    std::vector<Job> jobs;
    std::string key_column;
  };

  Rows fetch(std::string_view last_key, std::size_t limit, bool replay);
  Rows select(store::sql::Value last_key, std::size_t limit, bool replay);
  [[noreturn]] void refuse_replay() const;
  void check_first_key(store::sql::Connection& db, std::string_view last_key) const;
  void check_source(store::sql::Connection& db, const std::string& source) const;
  void run(store::sql::Connection& db, std::span<const Job> jobs) const;
  std::string blame(const char* key, const std::exception& error) const;

  const AgentSettings settings_;
  const std::string store_url_;
  const std::shared_ptr<JobsDatabase> database_;
  const Syntax syntax_;
  const PagedQuery paging_;
  const std::vector<Statement> query_;
  const std::vector<Statement> statements_;
  const std::shared_ptr<store::sql::Database> reader_;
  const std::shared_ptr<store::sql::Database> writer_;
  std::mutex queue_table_mutex_;
  std::optional<std::string> queue_table_;
};

}  // namespace covey::agents
