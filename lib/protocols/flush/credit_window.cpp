#include "protocols/flush/credit_window.h"

namespace covey {
namespace {

/// Confirmations are asked for this often per window, so that losing one does not stall it.
constexpr std::size_t asks_per_window = 4;

}  // namespace

void CreditWindow::add_receiver(MemberId member) {
  if (!receivers_.try_emplace(member, Receiver{end_, end_}).second) return;
  least_delivered_.add(end_);
  least_credit_.add(end_);
}

void CreditWindow::remove_receiver(MemberId member) {
  const auto removed = receivers_.extract(member);
  if (!removed) return;
  least_delivered_.remove(removed.mapped().delivered);
  least_credit_.remove(removed.mapped().credit);
}

void CreditWindow::push(Batch&& batch) {
  waiting_.push_back(std::move(batch));
}

std::optional<StreamEntry> CreditWindow::take_next() {
  if (waiting_.empty() || full(least_credit_.value_or(end_))) return {};
  StreamEntry next{end_, std::move(waiting_.front())};
  waiting_.pop_front();
  unasked_ += stream_cost(next.batch);
  end_ = next.end();
  return next;
}

bool CreditWindow::take_ask() {
  if (unasked_ * asks_per_window < capacity_) return false;
  unasked_ = 0;
  return true;
}

void CreditWindow::drop_waiting() {
  waiting_.clear();
}

void CreditWindow::acknowledge(MemberId member, StreamPosition position, bool paused) {
  const auto found = receivers_.find(member);
  if (found == receivers_.end() || position > end_) return;
  Receiver& receiver = found->second;
  least_delivered_.raise(receiver.delivered, position);
  if (paused) return;
  least_credit_.raise(receiver.credit, position);
  receiver.blocking_since.reset();
}

void CreditWindow::settle_all() {
  for (auto& [member, receiver] : receivers_) least_delivered_.raise(receiver.delivered, end_);
}

std::optional<Duration> CreditWindow::note_blocking(MemberId member, TimePoint now) {
  const auto found = receivers_.find(member);
  if (found == receivers_.end() || !blocked() || !full(found->second.credit)) return {};
  std::optional<TimePoint>& since = found->second.blocking_since;
  if (!since) since = now;
  return now - *since;
}

std::size_t CreditWindow::waiting_bytes() const {
  std::size_t bytes = 0;
  for (const Batch& batch : waiting_) bytes += batch.body.size();
  return bytes;
}

}  // namespace covey
