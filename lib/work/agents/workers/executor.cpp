#include "agents/workers/executor.h"

#include <fmt/core.h>

#include <algorithm>

#include "agents/external.h"
#include "agents/sql/sql_agent.h"
#include "config/text.h"
#include "runtime/command.h"
#include "runtime/environment_fault.h"
#include "store/sql/agent_tables.h"

namespace covey::agents {
namespace {

/// A batch stops once its errors are this large, since they travel in one message.
constexpr std::size_t max_batch_error_bytes = std::size_t{4} << 20;
constexpr std::size_t max_command_output = std::size_t{16} << 20;

/// Returns the text of the exception being handled. Call it only inside a `catch` block.
std::string current_error() {
  try {
    throw;
  } catch (const runtime::CommandFailure& failure) {
    const std::string_view output = config::trim(failure.detail);
    const std::string summary = failure.what();
    return summary.ends_with(output) ? summary : fmt::format("{}\n{}", summary, output);
  } catch (const std::exception& error) {
    return std::string(std::string_view(error.what()).substr(0, runtime::kept_error_bytes));
  } catch (...) {
    return "executeJob threw something that is no std::exception";
  }
}

}  // namespace

bool has_batch_handler(const AgentSettings& settings) {
  return settings.execute_sql.empty() && settings.command.empty() && settings.code.execute_jobs;
}

std::string cannot_run_jobs(const std::string& node, const std::string& cause) {
  return fmt::format("{} cannot run jobs, so they wait or go to other nodes: {}", node, cause);
}

Executor::Executor(const Context& context, const std::atomic<bool>& open, Report& report)
    : context_(context),
      settings_(context.settings),
      sql_(settings_.execute_sql.empty() ? nullptr : context.sql.get()),
      open_(open),
      criteria_{settings_.id, context.name(), settings_.parameters, &context.node.cancelled},
      report_(report) {}

void Executor::run() {
  try {
    // Jobs in the store's queue outlive the lock holder that fetched them under its claim, so this
    // node needs the claim too.
    if (context_.sql && settings_.queue == "store") context_.sql->claims().require(settings_.id);
    if (sql_ != nullptr) queue_table_ = sql_->queue_table();
    sql_ != nullptr || has_batch_handler(settings_) ? run_together(report_.batch.jobs.size())
                                                    : run_each();
  } catch (const store::Fenced&) {  // NOLINT(bugprone-empty-catch): another node has the jobs now
  } catch (const ClaimRefused& refusal) {
    report_.interruption = refusal.what();
    report_.claim_refused = true;
  } catch (const OtherDatabase& error) {
    report_.interruption = cannot_run_jobs(criteria_.node, error.what());
    report_.other_database = true;
  } catch (const runtime::EnvironmentFault& fault) {
    report_.interruption = cannot_run_jobs(criteria_.node, fault.what());
    report_.pause = fault.pause;
  } catch (const std::exception& error) {
    report_.interruption = cannot_run_jobs(criteria_.node, error.what());
  }
}

bool Executor::may_go_on() const {
  return open_ && error_bytes_ < max_batch_error_bytes;
}

void Executor::add_failure(std::size_t index, std::string error, bool final) {
  error_bytes_ += error.size();
  report_.result.failures.push_back({index, std::move(error), final});
}

void Executor::run_each() {
  const TimePoint start = context_.now();
  BatchResult& result = report_.result;
  // Stop early if the jobs are slower than expected, and leave the rest to other workers.
  for (; result.handled < report_.batch.jobs.size() && may_go_on() && report_.busy < 4 * batch_time;
       ++result.handled) {
    const Job& job = report_.batch.jobs[result.handled];
    try {
      run_one(job);
    } catch (const runtime::HandlerBusy&) {
      result.put_off = true;
      throw;
    } catch (const runtime::EnvironmentFault&) {
      throw;
    } catch (const runtime::FinalFailure&) {
      add_failure(result.handled, current_error(), true);
    } catch (...) {
      if (criteria_.cancelled()) return;
      add_failure(result.handled, current_error());
    }
    report_.busy = context_.now() - start;
  }
}

void Executor::run_one(const Job& job) const {
  if (settings_.post_job) return settings_.post_job(criteria_, job, report_.batch.pass);
  settings_.command.empty() ? settings_.code.execute_job(criteria_, job) : run_command(job);
}

void Executor::run_command(const Job& job) const {
  const auto of_run = command_variables(
      criteria_, {{"COVEY_KEY", job.key}, {"COVEY_ATTEMPT", std::to_string(job.attempt)}});
  runtime::CommandCall call{settings_.command, settings_.environment.entries(of_run), job.data,
                            max_command_output};
  if (settings_.execute_timeout > Duration::zero()) {
    call.deadline = context_.now() + settings_.execute_timeout;
  }
  call.stop = criteria_.stop;
  runtime::run_command(call);
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the logarithm of a batch's size
void Executor::run_together(std::size_t count) {
  if (!may_go_on()) return;
  BatchResult& result = report_.result;
  const auto jobs = std::span<const Job>(report_.batch.jobs).subspan(result.handled, count);
  std::optional<std::string> error = sql_ != nullptr ? try_sql(jobs) : try_handler(jobs);
  if (!error) {
    result.handled += count;
    return;
  }
  if (criteria_.cancelled()) return;
  if (count == 1) return add_failure(result.handled++, std::move(*error));
  const std::size_t end = result.handled + count;
  run_together(count / 2);
  run_together(end - result.handled);
}

std::optional<std::string> Executor::try_handler(std::span<const Job> jobs) const {
  try {
    settings_.code.execute_jobs(criteria_, jobs);
    return std::nullopt;
  } catch (...) {
    return current_error();
  }
}

/// A job is blamed only if its statements still compile, which shows that the database answers and
/// that their tables are there. An outage may have ended just before that check, so a job that was
/// interrupted runs once more.
std::optional<std::string> Executor::try_sql(std::span<const Job> jobs) {
  for (bool last_try = jobs.size() > 1;; last_try = true) {
    try {
      run_sql(jobs);
      return std::nullopt;
    } catch (const store::sql::Refused& refusal) {
      if (!refusal.caused_by_values) sql_->check_execute();
      return current_error();
    } catch (const Interrupted&) {
      if (criteria_.cancelled()) return current_error();
      sql_->check_execute();
      if (last_try) return current_error();
    }
  }
}

/// Where the jobs' database is the store, their transaction also takes them out of the queue.
void Executor::run_sql(std::span<const Job> jobs) {
  if (queue_table_.empty()) {
    report_.busy += sql_->execute(jobs, report_.source, {});
    return;
  }
  JobBatch& batch = report_.batch;
  std::vector<Job> left;
  left.reserve(batch.jobs.size());
  for (const JobFailure& failure : report_.result.failures)
    left.push_back(batch.jobs[failure.index]);
  left.insert(left.end(), batch.jobs.begin() + report_.result.handled + jobs.size(),
              batch.jobs.end());
  const store::JobRow claimed{
      .id = static_cast<std::int64_t>(batch.id),
      .size = static_cast<std::int64_t>(batch.jobs.size() - batch.committed),
      .owner = context_.node.lease.holder()};
  const store::JobRow rest{.size = std::ssize(left), .jobs = encode_jobs(left)};
  report_.busy += sql_->execute(jobs, report_.source, [&](store::sql::Connection& db) {
    store::complete_jobs(db, queue_table_, claimed, rest);
  });
  batch.committed += jobs.size();
}

}  // namespace covey::agents
