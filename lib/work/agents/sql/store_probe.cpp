#include "agents/sql/store_probe.h"

#include <fmt/core.h>

#include <filesystem>
#include <map>

#include "store/odbc/odbc_connection.h"
#include "store/sql/agent_tables.h"
#include "store/sql/url.h"

namespace covey::agents {
namespace {

std::string one_value(store::sql::Database& database, const std::string& query) {
  std::string value;
  database.read([&](store::sql::Connection& db) {
    db.run(query, {}, [&](const store::sql::Row& row) { value = row.string(0); });
  });
  return value;
}

/// Identifies a database by its name and its server's start time. Only the start time tells a
/// server from its copies and standbys.
std::string who_is(store::sql::Database& database) {
  return one_value(
      database,
      "SELECT extract(epoch FROM pg_postmaster_start_time()) || '/' || current_database()");
}

std::string find_in_postgres(store::sql::Database& jobs, const std::string& store_url) {
  store::sql::Database store({.url = store_url, .foreign = true});
  std::string name = one_value(
      store,
      fmt::format(
          "SELECT relnamespace::regnamespace || '.{0}' FROM pg_class WHERE oid = '{0}'::regclass",
          store::job_table));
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

std::string jobs_database_identity(store::sql::Connection& db, const std::string& url) {
  const auto* odbc = dynamic_cast<const store::odbc::Connection*>(&db);
  return odbc != nullptr ? odbc->identity() : store::sql::database_identity(db, url);
}

bool may_be_the_store(const std::string& jobs_url, const std::string& store_url) {
  if (jobs_url.starts_with("postgres")) return store_url.starts_with("postgres");
  // A store that has yet to be created is known only by its path.
  return jobs_url.starts_with("sqlite:") && store_url.starts_with("sqlite:") &&
         (store::sql::sqlite_path(jobs_url) == store::sql::sqlite_path(store_url) ||
          is_same_sqlite_file(jobs_url, store_url));
}

bool is_the_store(const std::string& jobs_url, const std::string& store_url) {
  if (!may_be_the_store(jobs_url, store_url)) return false;
  if (jobs_url == store_url || jobs_url.starts_with("sqlite:")) return true;
  store::sql::Database store({.url = store_url, .foreign = true});
  store::sql::Database jobs({.url = jobs_url, .foreign = true});
  const std::string before = who_is(store);
  if (who_is(jobs) == before) return true;
  if (who_is(store) != before) throw store::Unreachable("the store's server has just restarted");
  return false;
}

std::string find_queue_table(store::sql::Database& jobs, const std::string& jobs_url,
                             const std::string& store_url) {
  if (!is_the_store(jobs_url, store_url)) return {};
  const bool same_names = jobs_url == store_url || jobs_url.starts_with("sqlite:");
  return same_names ? store::job_table : find_in_postgres(jobs, store_url);
}

void settle_default_queues(std::vector<AgentSettings>& agents, const std::string& store_url) {
  std::map<std::string, bool> in_store;  // By database.
  for (AgentSettings& agent : agents) {
    if (!agent.queue_is_default || agent.queue != "store") continue;
    const auto [verdict, first] = in_store.try_emplace(agent.database, true);
    try {
      if (first) verdict->second = is_the_store(agent.database, store_url);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): its first pass reports the outage
    }
    if (!verdict->second) agent.queue = "group";
  }
}

}  // namespace covey::agents
