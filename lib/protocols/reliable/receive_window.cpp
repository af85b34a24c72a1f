#include "protocols/reliable/receive_window.h"

#include <algorithm>

namespace covey {

void ReceiveWindow::advance_to(Sequence sequence) {
  received_ = sequence;
  seen_ = std::max(seen_, sequence);
  while (!held_.empty() && held_.begin()->first <= sequence) {
    held_bytes_ -= window_cost(held_.begin()->second);
    held_.erase(held_.begin());
  }
}

bool ReceiveWindow::take_if_next(Sequence sequence) {
  if (!synced_ || sequence != received_ + 1) return false;
  advance_to(sequence);
  return true;
}

bool ReceiveWindow::hold(Sequence sequence, Batch&& batch) {
  if (sequence <= received_) return false;
  const bool news = synced_ ? sequence > seen_ + 1 : held_.empty();
  const std::size_t cost = window_cost(batch);
  if (held_bytes_ + cost > capacity_) return false;
  if (held_.try_emplace(sequence, std::move(batch)).second) held_bytes_ += cost;
  seen_ = std::max(seen_, sequence);
  return news;
}

std::optional<Batch> ReceiveWindow::take_held() {
  if (!synced_ || held_.empty() || held_.begin()->first != received_ + 1) return {};
  auto node = held_.extract(held_.begin());
  held_bytes_ -= window_cost(node.mapped());
  ++received_;
  return std::move(node.mapped());
}

void ReceiveWindow::start_at(Sequence floor) {
  synced_ = true;
  if (floor - 1 <= received_) return;
  advance_to(floor - 1);
  consumed_ = received_;
}

Ack ReceiveWindow::ack() const {
  if (!synced_) return {.unsynced = true};
  Ack ack{.received = received_, .consumed = consumed_, .seen = seen_};
  Sequence expected = received_ + 1;
  for (const auto& [sequence, batch] : held_) {
    if (sequence > expected) ack.gaps.push_back({expected, sequence - expected});
    if (ack.gaps.size() == max_gaps_per_ack) break;
    expected = sequence + 1;
  }
  return ack;
}

}  // namespace covey
