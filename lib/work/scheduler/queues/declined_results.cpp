#include "scheduler/queues/declined_results.h"

#include <fmt/core.h>

#include <utility>

namespace covey::scheduler {
namespace {

constexpr Duration declined_retry_pause = std::chrono::seconds(1);
constexpr std::size_t most_declined = 32;

}  // namespace

void DeclinedResults::add(LocalInstance& instance, store::Change change, const StoreResult& why) {
  if (results_.empty()) {
    next_try_ = host_.now() + declined_retry_pause;
    // The reason is left out, since it may quote the document.
    host_.log(LogLevel::warning,
              fmt::format("the store declines a result of instance {}; see: covey status",
                          instance.row.id));
  }
  Result& result = results_[instance.row.id];
  result.committing = false;
  if (std::exchange(result.halting, false)) return;
  // The change may have started the next step too.
  if (change.instance.state == store::State::running) {
    change.instance.state = store::State::waiting;
    --change.instance.attempts;
  }
  result = {&instance, std::move(change), why.error, why.kind == StoreResult::Kind::rejected};
}

void DeclinedResults::committed(const store::Instance& row) {
  const auto found = results_.find(row.id);
  if (found == results_.end() || !found->second.halting) may_halt_ = true;
  if (found != results_.end()) results_.erase(found);
}

void DeclinedResults::drop_unless(const std::function<bool(store::InstanceId)>& running) {
  for (auto& [id, result] : results_) {
    if (!running(id)) result.change.document.reset();
  }
}

void DeclinedResults::tick() {
  if (results_.empty() || host_.now() < next_try_) return;
  next_try_ = host_.now() + declined_retry_pause;
  for (auto& [id, result] : results_) {
    if (!std::exchange(result.committing, true)) retry(result);
  }
}

void DeclinedResults::retry(Result& result) {
  result.halting = result.rejected && std::exchange(may_halt_, false);
  // A halt that is declined too is not tried again before the result itself has been.
  if (!result.halting) return commit_(*result.instance, result.change);
  result.rejected = false;
  store::Change halt{result.instance->row};
  halt.instance.state = store::State::halted;
  halt.instance.attempts = 0;
  halt.instance.error = "the store rejects its step's result: " + result.reason;
  halt.events.push_back(
      {.node = settings_.node,
       .step = result.change.events.empty() ? "" : result.change.events.front().step,
       .outcome = "failed",
       .detail = halt.instance.error});
  commit_(*result.instance, std::move(halt));
}

std::string DeclinedResults::warning() const {
  if (results_.empty()) return {};
  const auto& [id, first] = *results_.begin();
  return fmt::format(
      "the results of {} instances wait, since the store declines them; for instance {}: {}",
      results_.size(), id, first.reason);
}

const std::string& DeclinedResults::trouble() const {
  static const std::string none;
  return results_.size() < most_declined ? none : results_.begin()->second.reason;
}

}  // namespace covey::scheduler
