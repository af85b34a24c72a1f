#include "protocols/reliable/receive_window.h"

#include <algorithm>

namespace covey {

/// A held run that starts at or before `sequence` is dropped whole. The rest of it counts as lost.
void ReceiveWindow::advance_to(Sequence sequence) {
  received_ = sequence;
  seen_ = std::max(seen_, sequence);
  while (!held_.empty() && held_.begin()->first <= sequence) {
    const Held& passed = held_.begin()->second;
    held_bytes_ -= window_cost(passed.batch, passed.span);
    held_.erase(held_.begin());
  }
}

bool ReceiveWindow::take_if_next(const Span& span) {
  if (!synced_ || span.first != received_ + 1) return false;
  advance_to(span.last());
  return true;
}

bool ReceiveWindow::hold(const Span& span, Batch&& batch) {
  if (span.first <= received_) return false;
  const bool news = synced_ ? span.first > seen_ + 1 : held_.empty();
  const std::size_t cost = window_cost(batch, span);
  if (held_bytes_ + cost > capacity_) return false;
  if (held_.try_emplace(span.first, Held{span, std::move(batch)}).second) held_bytes_ += cost;
  seen_ = std::max(seen_, span.last());
  return news;
}

std::optional<Batch> ReceiveWindow::take_held() {
  if (!synced_ || held_.empty() || held_.begin()->first != received_ + 1) return {};
  Held next = std::move(held_.extract(held_.begin()).mapped());
  held_bytes_ -= window_cost(next.batch, next.span);
  advance_to(next.span.last());
  return std::move(next.batch);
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
  for (const auto& [sequence, held] : held_) {
    if (sequence > expected) ack.gaps.push_back({expected, sequence - expected});
    if (ack.gaps.size() == max_gaps_per_ack) return ack;
    expected = std::max(expected, held.span.last() + 1);
  }
  if (seen_ >= expected) ack.gaps.push_back({expected, seen_ - expected + 1});
  return ack;
}

}  // namespace covey
