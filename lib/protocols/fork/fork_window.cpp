#include "protocols/fork/fork_window.h"

#include <utility>

namespace covey {
namespace {

/// What a batch takes in a receiver's queue, beside its body.
constexpr std::size_t queued_batch_bytes = 256;

}  // namespace

std::optional<Batch> ForkWindow::take(bool ignore_window) {
  if (waiting_.empty() || (full() && !ignore_window)) return {};
  Batch batch = std::move(waiting_.front());
  waiting_.pop_front();
  unasked_ += queued_batch_bytes + batch.body.size();
  return batch;
}

void ForkWindow::begin_round(std::uint64_t number, TimePoint now, std::set<MemberId> receivers) {
  round_ = {number, now, std::move(receivers), std::exchange(unasked_, 0)};
}

void ForkWindow::release(MemberId member) {
  if (!round_ || round_->awaited.erase(member) == 0 || !round_->awaited.empty()) return;
  round_.reset();
  full_since_.reset();
}

Duration ForkWindow::time_full(TimePoint now) {
  if (!full_since_) full_since_ = now;
  return now - *full_since_;
}

}  // namespace covey
