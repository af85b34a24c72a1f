#include "agents/workers.h"

namespace covey::agents {
namespace {

constexpr Duration worker_patience = std::chrono::milliseconds(500);

}  // namespace

void Workers::start() {
  for (int i = 0; i < context_.settings.threads; ++i) threads_.emplace_back([this] { work(); });
}

void Workers::set_open(bool open) {
  const std::lock_guard lock(mutex_);
  open = open && !context_.leaving;
  if (open_.exchange(open) != open) queue_.set_open(open);
  changed_.notify_all();
}

void Workers::join() {
  for (std::thread& thread : threads_) thread.join();
  threads_.clear();
}

void Workers::work() {
  Executor executor(context_, queue_, sql_, open_);
  for (;;) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return open_ || context_.leaving; });
    lock.unlock();
    if (context_.leaving) return;
    try {
      // Taking a message may drop it, so there the claim comes first.
      const bool broker = context_.settings.queue_kind() == "amqp";
      // An idle cluster, such as one on a copy of the store, must leave a broker's messages alone.
      const bool idle = broker && ledger_.cached().progress.phase == Phase::idle;
      if (broker && !idle) require_claim();
      if (auto lot = queue_.take(idle ? 0 : executor.appetite(), worker_patience)) {
        run(executor, std::move(*lot));
      }
      trouble_.clear();
    } catch (const store::Fenced& error) {
      context_.log(LogLevel::debug, error.what());
    } catch (const std::exception& error) {
      rest(error);
    }
  }
}

void Workers::run(Executor& executor, Lot lot) {
  Outcome outcome;
  std::exception_ptr interruption;
  try {
    // Jobs in the store outlive the lock holder that had the claim when it fetched them.
    if (context_.settings.queue == "store") require_claim();
    executor.run(lot, outcome);
  } catch (const std::exception&) {
    interruption = std::current_exception();
  }
  done_ += static_cast<std::int64_t>(outcome.succeeded());
  for (;;) {
    try {
      queue_.settle(lot, outcome);
      break;
    } catch (const std::exception& error) {
      if (context_.leaving) throw;  // The lot is freed when this node has gone.
      rest(error);
    }
  }
  if (interruption) std::rethrow_exception(interruption);
}

void Workers::require_claim() {
  if (sql_ == nullptr) return;
  try {
    sql_->claims().require(context_.settings.id);
  } catch (const ClaimRefused& refusal) {
    const State state = ledger_.cached();
    context_.object(state, {refusal.what(), state.progress.passes});
    throw;
  }
}

void Workers::rest(const std::exception& error) {
  trouble_.report(error.what());
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, worker_patience, [&] { return context_.leaving.load(); });
}

}  // namespace covey::agents
