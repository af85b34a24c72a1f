#include "agents/sql/sql_agent.h"

#include <fmt/core.h>

#include <algorithm>

#include "agents/passes/page_check.h"
#include "agents/sql/odbc_query.h"
#include "agents/sql/store_probe.h"
#include "store/odbc/odbc_connection.h"

namespace covey::agents {
namespace {

namespace sql = store::sql;

Duration statement_timeout(const AgentSettings& settings) {
  const bool limited = settings.execute_timeout > Duration::zero();
  return limited ? settings.execute_timeout : std::chrono::minutes(1);
}

/// Makes a wait for another session's lock end before the statement's timeout, which would count
/// against the job. A statement may wait twice for one row: for its turn, and then for the holder.
void limit_lock_waits(sql::Connection& db, const AgentSettings& settings) {
  if (db.dialect() != sql::Dialect::postgres) return;
  const auto limit = std::chrono::ceil<std::chrono::milliseconds>(statement_timeout(settings) / 3);
  db.script(fmt::format("SET LOCAL lock_timeout = {}", limit.count()));
}

sql::ConnectOptions writer_options(const AgentSettings& settings, const std::string& store_url) {
  const bool in_store = is_same_sqlite_file(settings.database, store_url);
  return {.url = in_store ? store_url : settings.database,
          .timeout = statement_timeout(settings),
          .create = false,
          // In a SQLite store, jobs must take turns with the renewal of leases.
          .foreign = !in_store,
          .interrupt = true};
}

}  // namespace

SqlAgent::SqlAgent(const AgentSettings& settings, std::string store_url,
                   std::shared_ptr<JobsDatabase> database)
    : settings_(settings),
      store_url_(std::move(store_url)),
      database_(std::move(database)),
      syntax_(syntax_of(settings.database)),
      paging_(syntax_ == Syntax::odbc ? paged_odbc_query(settings.get_jobs_sql)
                                      : PagedQuery(settings.get_jobs_sql)),
      query_(parse_statements(paging_.text, syntax_)),
      statements_(parse_statements(settings.execute_sql, syntax_)),
      reader_(database_->connections({.url = settings.database,
                                      .timeout = settings.get_jobs_timeout,
                                      .create = false,
                                      .foreign = true,
                                      .interrupt = true})),
      writer_(database_->connections(writer_options(settings, store_url_))) {
  // SQLite's connections cost a server nothing, so there each thread and getJobs may have its own.
  if (reader_->dialect() == sql::Dialect::sqlite) {
    database_->limit().raise(settings.threads + 1);
  } else if (!statements_.empty()) {
    database_->limit().raise(std::max(settings.threads - 1, 0));
  }
}

void SqlAgent::check_execute() {
  if (statements_.empty()) return;
  try {
    const ConnectionLimit::Turn turn(database_->limit());
    const auto check = [&](sql::Connection& db) {
      for (const Statement& statement : statements_) {
        if (statement.kind == Statement::Kind::procedure) continue;
        statement.sets() ? db.script(statement.text) : db.check(statement.text);
      }
    };
    // A setting lasts only within a transaction.
    std::ranges::any_of(statements_, &Statement::sets) ? writer_->write(check)
                                                       : writer_->read(check);
  } catch (const sql::Refused& error) {
    throw ConfigError(blame("executeJob.sql", error));
  } catch (const ConfigError& error) {
    throw ConfigError(blame("database", error));
  }
  queue_table();
}

std::string SqlAgent::identity() {
  std::string identity;
  try {
    const ConnectionLimit::Turn turn(database_->limit());
    reader_->read(
        [&](sql::Connection& db) { identity = jobs_database_identity(db, settings_.database); });
  } catch (const sql::Refused& error) {
    throw ConfigError(blame("database", error));
  } catch (const ConfigError& error) {
    throw ConfigError(blame("database", error));
  }
  return identity;
}

void SqlAgent::check_source(sql::Connection& db, const std::string& source) const {
  if (source.empty() || source == jobs_database_identity(db, settings_.database)) return;
  throw OtherDatabase(
      fmt::format("agent.{}.database is {} here, and the jobs were fetched from another database",
                  settings_.id, writer_->location()));
}

void SqlAgent::check_replay() const {
  if (paging_.writes) refuse_replay();
}

void SqlAgent::refuse_replay() const {
  throw ConfigError(fmt::format(
      "agent.{0}.getJobs.sql changes rows, so a replay cannot ask it which dead letters are still "
      "due. Reset their rows so that it finds them, and run: covey agent trigger {0}",
      settings_.id));
}

std::string SqlAgent::queue_table() {
  if (settings_.queue != "store" || statements_.empty()) return {};
  const std::lock_guard lock(queue_table_mutex_);
  try {
    if (queue_table_) return *queue_table_;
    const ConnectionLimit::Turn turn(database_->limit());
    queue_table_ = find_queue_table(*reader_, settings_.database, store_url_);
  } catch (const ConfigError& error) {
    throw ConfigError(blame("database", error));
  }
  return *queue_table_;
}

std::vector<Job> SqlAgent::get_jobs(std::string_view last_key, std::size_t limit, bool replay) {
  const auto check = [&](const auto& action) {
    try {
      action();
    } catch (const ConfigError& error) {
      throw ConfigError(blame("getJobs.sql", error));
    }
  };
  check([&] { paging_.check_order(); });  // This must come before a query that writes.
  // One extra row reveals a duplicate of the page's last key, which the next page would miss.
  Rows rows = fetch(last_key, paging_.spares_a_row ? limit + 1 : limit, replay);
  check([&] {
    paging_.check_order(rows.key_column);
    check_keys_distinct(rows.jobs);
    if (paging_.sorts_as_key) check_keys_ordered(rows.jobs);
  });
  // Drop the extra row, unless a query with >= has returned the last key again. A page of one row
  // would otherwise hold nothing new.
  if (rows.jobs.size() > limit && rows.jobs.front().key != last_key) rows.jobs.pop_back();
  return std::move(rows.jobs);
}

SqlAgent::Rows SqlAgent::fetch(std::string_view last_key, std::size_t limit, bool replay) {
  try {
    Rows rows = select(sql::Untyped{last_key}, limit, replay);
    // Without a first key the query starts from empty text, which SQLite puts after every number.
    if (rows.jobs.empty() && last_key.empty() && reader_->dialect() == sql::Dialect::sqlite) {
      rows = select(INT64_MIN, limit, replay);
    }
    return rows;
  } catch (const sql::ReadOnly&) {
    if (replay) refuse_replay();
    throw;
  } catch (const sql::Refused& error) {
    const bool empty_key =
        last_key.empty() &&
        (syntax_ == Syntax::odbc ? error.caused_by_values
                                 : std::string_view(error.what()).ends_with("\"\""));
    throw ConfigError(blame("getJobs.sql", error) +
                      (empty_key ? fmt::format("; set agent.{}.firstKey", settings_.id) : ""));
  } catch (const ConfigError& error) {
    throw ConfigError(blame("database", error));
  }
}

SqlAgent::Rows SqlAgent::select(sql::Value last_key, std::size_t limit, bool replay) {
  std::vector<sql::Value> values;
  for (const std::string& name : query_.front().parameters) {
    values.push_back(name == "last_key" ? last_key
                     : name == "limit"  ? sql::Value(static_cast<std::int64_t>(limit))
                                        : sql::Untyped{settings_.parameters.at(name)});
  }
  Rows rows;
  std::vector<Job>& jobs = rows.jobs;
  const ConnectionLimit::Turn turn(database_->limit());
  // A query may change rows through a function, which its text does not show. ODBC has no portable
  // read-only transaction, so there a replay's query is rolled back.
  const bool guarded = replay && reader_->dialect() == sql::Dialect::postgres;
  const bool odbc = syntax_ == Syntax::odbc;
  const auto query = [&](sql::Connection& db) {
    jobs.clear();
    if (guarded) db.script("SET TRANSACTION READ ONLY");
    if (odbc && replay) db.begin();
    db.query(query_.front().text, values, [&](const sql::Row& row) {
      if (row.columns() == 0) throw sql::Refused("it gives no column", false);
      if (jobs.empty()) rows.key_column = row.name(0);
      if (jobs.size() == limit) return;
      jobs.push_back({row.string(0), row.columns() > 1 ? row.string(1) : std::string()});
    });
    if (odbc && replay) db.script("ROLLBACK");
    if (odbc) check_first_key(db, std::get<sql::Untyped>(last_key).text);
  };
  guarded || (odbc && paging_.writes) ? reader_->write(query) : reader_->read(query);
  return rows;
}

/// Databases that take an empty text for 0 or NULL would leave rows out without an error.
void SqlAgent::check_first_key(sql::Connection& db, std::string_view last_key) const {
  if (!last_key.empty() || !paging_.goes_on) return;
  if (dynamic_cast<store::odbc::Connection&>(db).key_may_be_empty()) return;
  throw sql::Refused("its key cannot be compared with an empty text", false, true);
}

Duration SqlAgent::execute(std::span<const Job> jobs, const std::string& source,
                           const sql::Database::Work& first) {
  enum class Stage { beginning, statements, commit };
  Stage stage = Stage::beginning;
  Duration took{};
  try {
    const ConnectionLimit::Turn turn(database_->limit());
    writer_->write([&](sql::Connection& db) {
      stage = Stage::beginning;
      check_source(db, source);
      if (first) first(db);
      limit_lock_waits(db, settings_);
      stage = Stage::statements;
      const TimePoint start = Clock::now();
      run(db, jobs);
      took = Clock::now() - start;
      stage = Stage::commit;
    });
  } catch (const sql::Unprovided& error) {
    throw Error(blame(stage == Stage::beginning ? "database" : "executeJob.sql", error));
  } catch (const sql::Refused& error) {
    if (stage == Stage::beginning) throw Error(blame("database", error));
    throw sql::Refused(blame("executeJob.sql", error), error.duplicate_key, error.caused_by_values);
  } catch (const sql::Unwritable&) {
    throw;
  } catch (const store::Unreachable& error) {
    if (stage == Stage::statements) throw Interrupted(error.what());
    throw;
  } catch (const OtherDatabase&) {
    throw;
  } catch (const ConfigError& error) {
    throw ConfigError(blame("database", error));
  }
  return took;
}

void SqlAgent::run(sql::Connection& db, std::span<const Job> jobs) const {
  if (statements_.size() == 1 && statements_[0].parameters == std::vector<std::string>{"key"} &&
      // ODBC's drivers take an array of values only for a plain change.
      (syntax_ == Syntax::native || statements_[0].kind == Statement::Kind::change)) {
    std::vector<std::string_view> keys;
    keys.reserve(jobs.size());
    for (const Job& job : jobs) keys.emplace_back(job.key);
    return db.repeat(statements_[0].text, keys);
  }
  std::vector<sql::Value> values;
  for (const Job& job : jobs) {
    for (const Statement& statement : statements_) {
      values.clear();
      for (const std::string& name : statement.parameters) {
        values.emplace_back(sql::Untyped{name == "key"    ? job.key
                                         : name == "data" ? job.data
                                                          : settings_.parameters.at(name)});
      }
      db.query(statement.text, values, {});
    }
  }
}

std::string SqlAgent::blame(const char* key, const std::exception& error) const {
  return fmt::format("agent.{}.{}: {}", settings_.id, key, error.what());
}

}  // namespace covey::agents
