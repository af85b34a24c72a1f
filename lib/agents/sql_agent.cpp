#include "agents/sql_agent.h"

#include <fmt/core.h>

#include <algorithm>

#include "store/sql/url.h"

namespace covey::agents {
namespace {

namespace sql = store::sql;

bool is_the_store(const std::string& database, const std::string& store_url) {
  if (store_url == "memory") return false;
  // Locations hide all of a PostgreSQL URL after its password, so only paths are compared by them.
  return database == store_url || (database.starts_with("sqlite:") &&
                                   sql::location_of(database) == sql::location_of(store_url));
}

sql::ConnectOptions writer_options(const AgentSettings& settings, bool in_store) {
  const bool limited = settings.execute_timeout > Duration::zero();
  return {.url = settings.database,
          .timeout = limited ? settings.execute_timeout : std::chrono::minutes(1),
          .create = false,
          // In a SQLite store, jobs must take turns with the renewal of leases.
          .foreign = !in_store || !settings.database.starts_with("sqlite:"),
          .interrupt = true};
}

}  // namespace

SqlAgent::SqlAgent(const AgentSettings& settings, const std::string& store_url)
    : settings_(settings),
      in_store_(is_the_store(settings.database, store_url)),
      query_(parse_statements(settings.get_jobs_sql)),
      statements_(parse_statements(settings.execute_sql)),
      reader_({.url = settings.database,
               .timeout = settings.get_jobs_timeout,
               .create = false,
               .foreign = true,
               .interrupt = true}),
      writer_(writer_options(settings, in_store_)) {}

void SqlAgent::check_execute() {
  try {
    reader_.read([&](sql::Connection& db) {
      for (const Statement& statement : statements_) db.repeat(statement.text, {});
    });
  } catch (const sql::Refused& error) {
    throw ConfigError(blame("executeJob.sql", error));
  } catch (const ConfigError& error) {
    throw ConfigError(blame("database", error));
  }
}

std::vector<Job> SqlAgent::get_jobs(std::string_view last_key, std::size_t limit) {
  try {
    std::vector<Job> jobs = select(sql::Untyped{last_key}, limit);
    // Without a first key the query starts from empty text, which SQLite puts after every number.
    if (jobs.empty() && last_key.empty() && reader_.dialect() == sql::Dialect::sqlite) {
      jobs = select(INT64_MIN, limit);
    }
    return jobs;
  } catch (const sql::Refused& error) {
    const bool empty_key = last_key.empty() && std::string_view(error.what()).ends_with("\"\"");
    throw ConfigError(blame("getJobs.sql", error) +
                      (empty_key ? fmt::format("; set agent.{}.firstKey", settings_.id) : ""));
  } catch (const ConfigError& error) {
    throw ConfigError(blame("database", error));
  }
}

std::vector<Job> SqlAgent::select(sql::Value last_key, std::size_t limit) {
  std::vector<sql::Value> values;
  for (const std::string& name : query_.front().parameters) {
    values.push_back(name == "last_key" ? last_key
                     : name == "limit"  ? sql::Value(static_cast<std::int64_t>(limit))
                                        : sql::Untyped{settings_.parameters.at(name)});
  }
  std::vector<Job> jobs;
  reader_.read([&](sql::Connection& db) {
    db.query(query_.front().text, values, [&](const sql::Row& row) {
      if (row.columns() == 0) throw sql::Refused("it gives no column", false);
      if (jobs.size() == limit) return;
      jobs.push_back({row.string(0), row.columns() > 1 ? row.string(1) : std::string()});
    });
  });
  return jobs;
}

Duration SqlAgent::execute(std::span<const Job> jobs, const sql::Database::Work& first) {
  Duration took{};
  try {
    writer_.write([&](sql::Connection& db) {
      if (first) first(db);
      const TimePoint start = Clock::now();
      run(db, jobs);
      took = Clock::now() - start;
    });
  } catch (const sql::Refused& error) {
    throw sql::Refused(blame("executeJob.sql", error), error.duplicate_key);
  }
  return took;
}

void SqlAgent::run(sql::Connection& db, std::span<const Job> jobs) const {
  if (statements_.size() == 1 && statements_[0].parameters == std::vector<std::string>{"key"}) {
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

void SqlAgent::probe() {
  writer_.write([](sql::Connection&) {});
}

std::string SqlAgent::blame(const char* key, const std::exception& error) const {
  return fmt::format("agent.{}.{}: {}", settings_.id, key, error.what());
}

}  // namespace covey::agents
