#include "agents/passes/fetcher.h"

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

}  // namespace

void Fetcher::start(Request request) {
  invariant(!busy(), "an agent's getJobs runs once at a time on a node");
  *stop_ = false;
  const AgentSettings& settings = context_.settings;
  // The call may outlive the node, so it has copies of all that it needs.
  auto work = [criteria = Criteria{settings.id, context_.name(), settings.parameters, stop_.get()},
               stop = stop_, get_jobs = settings.code.get_jobs,
               by_sql = !settings.get_jobs_sql.empty(), sql = context_.sql,
               request = std::move(request), limit = settings.buffer] {
    try {
      if (sql && request.first) sql->check_execute();
      if (sql) sql->claims().require(criteria.id);
      if (sql && request.replay) sql->check_replay();
      return Fetched{by_sql ? sql->get_jobs(request.last_key, limit)
                            : checked_page(get_jobs(criteria, request.last_key, limit))};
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

std::optional<std::vector<Job>> Fetcher::collect() {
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
