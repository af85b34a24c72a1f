#include "agents/passes/fetcher.h"

#include <fmt/core.h>

#include <utility>

#include "agents/passes/page_check.h"
#include "agents/sql/sql_agent.h"
#include "base/invariant.h"

namespace covey::agents {
namespace {

std::vector<Job> checked_page(std::vector<Job> page) {
  try {
    check_keys_distinct(page);
    check_keys_ordered(page);
  } catch (const ConfigError& error) {
    throw ConfigError(std::string("getJobs: ") + error.what());
  }
  return page;
}

/// Returns the identity of the agent's database. A last key means nothing in any but the pass's.
std::string checked_database(SqlAgent& sql, const std::string& of_pass) {
  std::string identity = sql.identity();
  if (of_pass.empty() || of_pass == unknown_database || of_pass == identity) return identity;
  throw ConfigError(database_changed);
}

}  // namespace

void check_replay(const AgentSettings& settings, const SqlAgent* sql) {
  if (!settings.get_jobs_sql.empty()) return sql->check_replay();
  if (settings.code.get_jobs_only_reads) return;
  if (!settings.get_jobs_command.empty()) {
    throw ConfigError(fmt::format(
        "agent.{0}.getJobs.command may claim the records that it prints, so a replay cannot ask it "
        "which dead letters are still due. Set agent.{0}.getJobs.onlyReads=true if it does not, or "
        "make it find their records and run: covey agent trigger {0}",
        settings.id));
  }
  throw ConfigError(fmt::format(
      "the get_jobs of agent {0} may claim the records that it returns, so a replay cannot ask it "
      "which dead letters are still due. Set Agent::get_jobs_only_reads if it does not, or make it "
      "find their records and run: covey agent trigger {0}",
      settings.id));
}

void Fetcher::start(Request request) {
  invariant(!busy(), "an agent's getJobs runs once at a time on a node");
  *stop_ = false;
  const AgentSettings& settings = context_.settings;
  // The call may outlive the node, so it has copies of all that it needs.
  auto work = [criteria = Criteria{settings.id, context_.name(), settings.parameters, stop_.get()},
               stop = stop_, settings, sql = context_.sql, request = std::move(request)] {
    try {
      if (sql && request.first) sql->check_execute();
      if (sql) sql->claims().require(criteria.id);
      if (request.replay) check_replay(settings, sql.get());
      Page page;
      if (sql) page.database = checked_database(*sql, request.database);
      page.jobs =
          settings.get_jobs_sql.empty()
              ? checked_page(settings.code.get_jobs(criteria, request.last_key, settings.buffer))
              : sql->get_jobs(request.last_key, settings.buffer, request.replay);
      return Fetched{std::move(page)};
    } catch (...) {
      return Fetched{{}, std::current_exception()};
    }
  };
  calls_.execute(
      std::move(work),
      [this](Fetched fetched) {
        if (!*stop_) fetched_ = std::move(fetched);
      },
      runtime::AtStop::abandon);
}

std::optional<Fetcher::Page> Fetcher::collect() {
  std::optional<Fetched> fetched = std::exchange(fetched_, std::nullopt);
  if (!fetched) return std::nullopt;
  if (fetched->failure) std::rethrow_exception(fetched->failure);
  return std::move(fetched->page);
}

void Fetcher::abandon() {
  *stop_ = true;
  fetched_.reset();
}

}  // namespace covey::agents
