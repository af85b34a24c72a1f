#include "agents/executor.h"

#include <algorithm>

#include "scheduler/command.h"

namespace covey::agents {
namespace {

/// Long enough that the queue costs little, and short enough that work stays evenly spread.
constexpr Duration lot_time = std::chrono::milliseconds(50);
constexpr std::size_t max_error_bytes = 1000;
constexpr std::size_t max_command_output = std::size_t{16} << 20;

/// Call it in a handler.
std::string current_error() {
  try {
    throw;
  } catch (const std::exception& error) {
    return std::string(std::string_view(error.what()).substr(0, max_error_bytes));
  } catch (...) {
    return "executeJob threw something that is no std::exception";
  }
}

/// Whether the exception being handled may have nothing to do with the jobs.
bool may_be_outage() {
  try {
    throw;
  } catch (const sql::Refused&) {
    return false;
  } catch (const store::Fenced&) {
    throw;
  } catch (...) {
    return true;
  }
}

}  // namespace

Executor::Executor(Context& context, Queue& queue, SqlAgent* sql, const std::atomic<bool>& open)
    : context_(context),
      settings_(context.settings),
      queue_(queue),
      sql_(settings_.execute_sql.empty() ? nullptr : sql),
      open_(open),
      criteria_{settings_.id, context.node(), settings_.parameters, &context.cancelled},
      batches_(sql_ != nullptr || (settings_.command.empty() && settings_.code.execute_jobs)) {
  // A batch handler may cost as much for one job as for many, so its time says nothing.
  if (batches_ && sql_ == nullptr) appetite_ = settings_.batch_size;
}

void Executor::run(Lot& lot, Outcome& outcome) {
  busy_ = {};
  if (sql_ != nullptr) jobs_table_ = sql_->queue_table();
  batches_ ? run_batch(lot, outcome, lot.jobs.size()) : run_each(lot, outcome);
  if (!batches_ || sql_ != nullptr) adapt(outcome.handled);
}

void Executor::run_each(const Lot& lot, Outcome& outcome) {
  const TimePoint start = Clock::now();
  // Jobs that turn out slower than those before them are left to other threads.
  for (; outcome.handled < lot.jobs.size() && open_ && busy_ < 4 * lot_time; ++outcome.handled) {
    const Job& job = lot.jobs[outcome.handled];
    try {
      settings_.command.empty() ? settings_.code.execute_job(criteria_, job) : run_command(job);
    } catch (...) {
      if (context_.cancelled) return;
      outcome.failures.push_back({outcome.handled, current_error()});
    }
    busy_ = Clock::now() - start;
  }
}

void Executor::run_command(const Job& job) {
  scheduler::CommandEnvironment::Variables of_run{{"COVEY_KEY", job.key},
                                                  {"COVEY_NODE", criteria_.node},
                                                  {"COVEY_AGENT", criteria_.id},
                                                  {"COVEY_ATTEMPT", std::to_string(job.attempt)}};
  for (const auto& [name, value] : settings_.parameters) of_run["COVEY_PARAMETER_" + name] = value;
  scheduler::CommandCall call{settings_.command, settings_.environment.entries(of_run), job.data,
                              max_command_output};
  if (settings_.execute_timeout > Duration::zero()) {
    call.deadline = Clock::now() + settings_.execute_timeout;
  }
  call.stop = &context_.cancelled;
  scheduler::run_command(call);
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the logarithm of a lot's size
void Executor::run_batch(Lot& lot, Outcome& outcome, std::size_t count) {
  if (!open_) return;
  const auto jobs = std::span<const Job>(lot.jobs).subspan(outcome.handled, count);
  try {
    sql_ != nullptr ? run_sql(lot, outcome, jobs) : settings_.code.execute_jobs(criteria_, jobs);
    outcome.handled += count;
    return;
  } catch (...) {
    if (context_.cancelled) return;
    // A timeout is the job's own fault only if the database works otherwise.
    if (sql_ != nullptr && may_be_outage()) sql_->probe();
    if (count == 1) return outcome.failures.push_back({outcome.handled++, current_error()});
  }
  const std::size_t end = outcome.handled + count;
  run_batch(lot, outcome, count / 2);
  run_batch(lot, outcome, end - outcome.handled);
}

void Executor::run_sql(Lot& lot, const Outcome& outcome, std::span<const Job> jobs) {
  if (jobs_table_.empty()) {
    busy_ += sql_->execute(jobs, {});
    return;
  }
  const Outcome hoped{outcome.handled + jobs.size(), outcome.failures};
  busy_ += sql_->execute(
      jobs, [&](sql::Connection& db) { queue_.complete(db, jobs_table_, lot, hoped); });
  lot.committed = hoped.succeeded();
}

void Executor::adapt(std::size_t jobs) {
  if (jobs == 0) return;
  const auto fitting = static_cast<std::size_t>(lot_time * jobs / std::max(busy_, Duration(1)));
  appetite_ = std::clamp<std::size_t>(fitting, 1, std::min(appetite_ * 4, settings_.batch_size));
}

}  // namespace covey::agents
