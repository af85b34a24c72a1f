#include "agents/store_probe.h"

#include <fmt/core.h>

#include <filesystem>

#include "store/sql/url.h"

namespace covey::agents {
namespace {

constexpr const char* queue_table = "covey_agent_jobs";

std::string one_value(store::sql::Database& database, const std::string& query) {
  std::string value;
  database.read([&](store::sql::Connection& db) {
    db.run(query, {}, [&](const store::sql::Row& row) { value = row.string(0); });
  });
  return value;
}

/// The server's start tells it from its copies and standbys, which share every other mark.
std::string who_is(store::sql::Database& database) {
  return one_value(
      database,
      "SELECT extract(epoch FROM pg_postmaster_start_time()) || '/' || current_database()");
}

std::string find_in_postgres(store::sql::Database& jobs, const std::string& store_url) {
  store::sql::Database store({.url = store_url, .foreign = true});
  const std::string before = who_is(store);
  if (who_is(jobs) != before) {
    if (who_is(store) != before) throw store::Unreachable("the store's server has just restarted");
    return {};
  }
  std::string name = one_value(
      store,
      fmt::format(
          "SELECT relnamespace::regnamespace || '.{0}' FROM pg_class WHERE oid = '{0}'::regclass",
          queue_table));
  try {
    jobs.read([&](store::sql::Connection& db) {
      db.script(
          fmt::format("UPDATE {0} SET size = size WHERE false; DELETE FROM {0} WHERE false", name));
    });
  } catch (const store::sql::Refused& error) {
    throw ConfigError(fmt::format(
        "it is the store's database, where a job takes effect exactly once if its user has SELECT, "
        "UPDATE and DELETE on {}, but: {}",
        name, error.what()));
  }
  return name;
}

}  // namespace

bool is_same_sqlite_file(const std::string& url, const std::string& other_url) {
  std::error_code missing;
  return url.starts_with("sqlite:") && other_url.starts_with("sqlite:") &&
         std::filesystem::equivalent(store::sql::sqlite_path(url),
                                     store::sql::sqlite_path(other_url), missing);
}

std::string find_queue_table(store::sql::Database& jobs, const std::string& jobs_url,
                             const std::string& store_url) {
  if (jobs_url == store_url || is_same_sqlite_file(jobs_url, store_url)) return queue_table;
  const bool both_postgres = jobs_url.starts_with("postgres") && store_url.starts_with("postgres");
  return both_postgres ? find_in_postgres(jobs, store_url) : std::string();
}

}  // namespace covey::agents
