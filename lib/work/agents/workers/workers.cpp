#include "agents/workers/workers.h"

#include <algorithm>
#include <utility>

#include "base/invariant.h"

namespace covey::agents {
namespace {

constexpr Duration rest_after_interruption = std::chrono::milliseconds(500);

}  // namespace

Workers::Workers(Context& context)
    : context_(context),
      threads_(context.threads()),
      consumer_(queue_for(context.settings).consumer(context)),
      // A batch handler may take as long for one job as for many, so its batch size is not adapted.
      batch_size_(has_batch_handler(context.settings) ? context.settings.batch_size : 1) {
  if (threads_ > 0) check_program();
}

void Workers::check_program() {
  const std::vector<std::string>& command = context_.settings.command;
  if (!command.empty()) context_.node.programs.check(command.front());
}

void Workers::advance(bool open) {
  const std::size_t threads = context_.solo ? std::min<std::size_t>(threads_, 1) : threads_;
  const std::size_t batch_size = context_.solo ? 1 : batch_size_;
  open_ = open;
  if (context_.state.record.phase == Phase::idle) trouble_.clear();
  if (threads > 0 && !context_.settings.command.empty()) {
    const std::string fault = context_.node.programs.fault(context_.settings.command.front());
    context_.report(missing_program_, fault.empty() ? "" : cannot_run_jobs(context_.name(), fault));
  }
  const bool takes =
      open && threads > 0 && missing_program_.empty() && context_.now() >= resting_until_;
  if (next_ && (!takes || next_->token != context_.state.token))
    consumer_->settle(*std::exchange(next_, std::nullopt), {});
  while (takes && running_.size() < threads) {
    if (!next_) next_ = consumer_->take(batch_size);
    if (!next_ || !may_start(*next_)) break;
    start(*std::exchange(next_, std::nullopt));
  }
  const std::size_t busy = running_.size() + (next_ ? 1 : 0);
  if (context_.solo && busy == 0) context_.solo->key.clear();
  consumer_->advance({takes, threads - std::min(threads, busy), batch_size});
}

/// Whether this node has read which database the jobs come from, if its SQL is to run them.
bool Workers::knows_source() const {
  const PassRecord& record = context_.state.record;
  return context_.settings.execute_sql.empty() ||
         (record.phase != Phase::idle && record.database != unknown_database &&
          context_.state_is_fresh());
}

bool Workers::may_start(const JobBatch& batch) {
  if (!knows_source()) return false;
  if (!context_.solo) return true;
  const std::string& key = batch.jobs.front().key;
  // The lock holder saves a new key in the event loop's next round, so make that run at once.
  if (std::exchange(context_.solo->key, key) != key) context_.host().after({}, [] {});
  return context_.solo->saved_key == key;
}

void Workers::start(JobBatch batch) {
  calls_.execute(
      [this,
       report = running_.emplace(
           running_.end(), Executor::Report{std::move(batch), context_.state.record.database})] {
        Executor(context_, open_, *report).run();
        return report;
      },
      [this](Running::iterator report) {
        finish(std::move(*report));
        running_.erase(report);
      });
}

std::string Workers::trouble() const {
  if (!missing_program_.empty()) return missing_program_;
  return trouble_.empty() ? consumer_->trouble() : trouble_;
}

runtime::StoreCall Workers::stop() {
  for (Executor::Report& report : std::exchange(running_, {})) finish(std::move(report));
  context_.send_to_lock_holder(Leaving{});
  return consumer_->last_call();
}

void Workers::finish(Executor::Report report) {
  invariant(report.result.handled <= report.batch.jobs.size() &&
                report.batch.committed <= report.result.succeeded(),
            "a worker reports only on the jobs that it was given");
  done_ += static_cast<std::int64_t>(report.result.succeeded());
  if (!has_batch_handler(context_.settings)) adapt(report.result.handled, report.busy);
  // This parts a job that the handler always puts off from the jobs behind it.
  if (report.result.put_off) batch_size_ = 1;
  if (!report.interruption.empty() || report.result.handled > 0)
    context_.report(trouble_, report.interruption);
  if (!report.interruption.empty()) {
    resting_until_ =
        std::max(resting_until_, context_.now() + std::max(rest_after_interruption, report.pause));
    check_program();
  }
  // The lock holder's own database is the one that counts, so there the pass cannot go on.
  if (report.other_database && context_.state.holder == context_.node.lease.holder())
    context_.send_to_lock_holder(Abort{database_changed, context_.state.record.passes});
  if (report.claim_refused)
    context_.send_to_lock_holder(Abort{report.interruption, context_.state.record.passes});
  consumer_->settle(std::move(report.batch), std::move(report.result));
}

void Workers::adapt(std::size_t jobs, Duration busy) {
  if (jobs == 0) return;
  const auto fitting =
      static_cast<std::size_t>(Executor::batch_time * jobs / std::max(busy, Duration(1)));
  batch_size_ =
      std::clamp<std::size_t>(fitting, 1, std::min(batch_size_ * 4, context_.settings.batch_size));
}

}  // namespace covey::agents
