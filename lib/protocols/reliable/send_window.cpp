#include "protocols/reliable/send_window.h"

#include <algorithm>

#include "protocols/reliable/frag.h"

namespace covey {
namespace {

using namespace std::chrono_literals;

/// Acknowledgements are asked for this often per window, so that losing one does not stall it.
constexpr std::size_t acks_per_window = 4;
/// A probe can overtake multicasts, so only a few of those that it finds missing are sent again.
constexpr std::size_t max_tail_repairs = 16;
constexpr int probes_before_backoff = 3;
constexpr Duration max_probe_pause = 250ms;
/// A round trip longer than this means that a process was paused, and says nothing about the path.
constexpr Duration max_round_trip = 500ms;
constexpr int futile_repairs_to_report = 16;
/// Stands for the time of a repair that still waits for its turn.
constexpr Stamp unsent_stamp = UINT64_MAX / 2;
/// The acknowledgements of this many receivers take about a millisecond to read.
constexpr std::size_t acks_per_millisecond = 64;

}  // namespace

SendWindow::SendWindow(Environment& environment, Output& output, Settings settings, Sequence last)
    : environment_(environment),
      output_(output),
      settings_(settings),
      last_(last),
      arrived_(last) {}

void SendWindow::add_receiver(MemberId member) {
  const Receiver fresh{.start = last_ + 1, .received = last_, .consumed = last_, .seen = last_};
  if (!receivers_.try_emplace(member, fresh).second) return;
  least_consumed_.add(last_);
  least_seen_.add(last_);
  all_probes_scheduled_ = false;
}

void SendWindow::remove_receiver(MemberId member) {
  const auto removed = receivers_.extract(member);
  if (!removed) return;
  least_consumed_.remove(removed.mapped().consumed);
  least_seen_.remove(removed.mapped().seen);
  repairs_.erase(member);
  slide();
  send_backlog();
}

void SendWindow::push(Batch&& batch) {
  backlog_.push_back(std::move(batch));
  if (backlog_.size() == 1) send_backlog();
}

void SendWindow::hold(bool held) {
  held_ = held;
  send_backlog();
}

bool SendWindow::drained() const {
  return backlog_.empty() &&
         std::ranges::all_of(receivers_, [&](const auto& r) { return r.second.received == last_; });
}

std::map<MemberId, std::size_t> SendWindow::unconfirmed() const {
  std::size_t unsent = 0;
  for (const Batch& batch : backlog_) unsent += batch.body.size();
  unsent -= backlog_offset_;
  std::map<MemberId, std::size_t> bytes;
  for (const auto& [member, receiver] : receivers_) {
    if (receiver.received == last_ && backlog_.empty()) continue;
    std::size_t& count = bytes[member] = unsent;
    for (const Sent& frame : sent_) {
      if (frame.span.last() <= receiver.received) continue;
      const Sequence confirmed =
          std::max(receiver.received + 1, frame.span.first) - frame.span.first;
      count += frame.batch.body.size() - confirmed * settings_.fragment_bytes;
    }
  }
  return bytes;
}

void SendWindow::send_backlog() {
  const std::size_t step = settings_.fragment_bytes;
  if (settings_.lossy) congestion_.resume(environment_.now(), !repairs_.empty());
  while (!repairs_.empty() && pace_allows()) send_repairs();
  while (!backlog_.empty() && has_room() && pace_allows()) {
    Batch& next = backlog_.front();
    if (step == 0 || next.body.size() <= step || !is_fragment(next)) {
      transmit(std::move(next), 1);
      backlog_.pop_front();
      continue;
    }
    const std::size_t left = (next.body.size() - backlog_offset_ + step - 1) / step;
    const std::size_t count = congestion_.run_length(std::min(left, output_.max_run()));
    transmit(part_of_fragment(next, backlog_offset_, count * step), count);
    backlog_offset_ = count < left ? backlog_offset_ + count * step : 0;
    if (count == left) backlog_.pop_front();
  }
}

void SendWindow::send_when_due() {
  if (backlog_.empty()) return send_backlog();
  const MemberId destination = backlog_.front().destination;
  send_backlog();
  if (backlog_.empty()) output_.report_unblocked(destination);
}

bool SendWindow::has_room() {
  if (held_ || sent_bytes_ >= settings_.capacity) return false;
  if (!settings_.lossy || last_ - arrived_ < congestion_.max_in_flight()) return true;
  congestion_.note_limited();
  return false;
}

bool SendWindow::pace_allows() {
  if (!settings_.lossy) return true;
  const Duration wait = congestion_.wait(environment_.now());
  if (wait == Duration{}) return true;
  pace_timer_.start_within(wait);
  return false;
}

void SendWindow::transmit(Batch&& batch, std::size_t count) {
  const Span span{last_ + 1, count};
  const Stamp stamp = next_stamp();
  const std::size_t cost = window_cost(batch, span);
  unasked_bytes_ += cost;
  unasked_frames_ += count;
  const bool ask = unasked_bytes_ * acks_per_window >= settings_.capacity ||
                   (settings_.lossy && unasked_frames_ * acks_per_window >= congestion_.window());
  if (ask) unasked_bytes_ = unasked_frames_ = 0;
  last_ = span.last();
  output_.transmit(batch, span, ask ? stamp : 0);
  if (settings_.lossy) congestion_.note_sent(count);

  sent_.push_back({std::move(batch), span, stamp});
  sent_bytes_ += cost;
  if (!std::exchange(all_probes_scheduled_, true)) {
    for (auto& [member, receiver] : receivers_) {
      if (receiver.probe_at == TimePoint::max()) schedule_probe(receiver);
    }
  }
  if (receivers_.empty()) slide();
}

const SendWindow::Sent& SendWindow::sent(Sequence sequence) const {
  return *std::ranges::lower_bound(sent_, sequence, {},
                                   [](const Sent& frame) { return frame.span.last(); });
}

Batch SendWindow::part(Sequence sequence) const {
  const auto& [batch, span, stamp] = sent(sequence);
  const std::size_t step = settings_.fragment_bytes;
  return span.count == 1 ? batch : part_of_fragment(batch, (sequence - span.first) * step, step);
}

void SendWindow::acknowledge(MemberId from, const Ack& ack) {
  const auto found = receivers_.find(from);
  if (found == receivers_.end() || ack.received > last_) return;
  Receiver& receiver = found->second;
  if (ack.unsynced || ack.received + 1 < receiver.start) {
    return output_.probe(from, receiver.received + 1, next_stamp());
  }
  record(receiver, ack);
  queue_repairs(from, receiver, ack);
  slide();
  send_backlog();
  watch_blocking(from, receiver, ack);
}

/// A receiver that withholds credit is probed, so its acknowledgements keep coming.
void SendWindow::watch_blocking(MemberId member, Receiver& receiver, const Ack& ack) {
  const bool holds_oldest = receiver.consumed == least_consumed_.value_or(last_);
  if (!blocked() || ack.consumed >= ack.received || !holds_oldest) return;
  const TimePoint now = environment_.now();
  if (!receiver.blocking_since) receiver.blocking_since = now;
  output_.report_blocking(member, now - *receiver.blocking_since);
}

void SendWindow::record(Receiver& receiver, const Ack& ack) {
  if (ack.echo != 0 && ack.echo <= last_stamp_) {
    const Stamp now = clock();
    receiver.round_trip.sample(std::min(Duration(now - std::min(now, ack.echo)), max_round_trip));
  }
  const Sequence consumed = std::min(ack.consumed, ack.received);
  least_seen_.raise(receiver.seen, std::max(ack.received, std::min(ack.seen, last_)));
  if (ack.received <= receiver.received && consumed <= receiver.consumed) return;

  if (consumed > receiver.consumed) receiver.blocking_since.reset();
  receiver.received = std::max(receiver.received, ack.received);
  least_consumed_.raise(receiver.consumed, consumed);
  settle_repairs(receiver, ack);
  receiver.probes = receiver.futile_repairs = 0;
  receiver.probe_at = TimePoint::max();
  if (receiver.consumed < last_) return schedule_probe(receiver);
  all_probes_scheduled_ = false;
}

/// If a frame is acknowledged sooner than its retransmission could have arrived, it was not lost
/// but only overtaken.
void SendWindow::settle_repairs(Receiver& receiver, const Ack& ack) {
  auto& resent = receiver.resent;
  for (; !resent.empty() && resent.begin()->first <= ack.received; resent.erase(resent.begin())) {
    if (ack.echo == 0 || ack.echo >= resent.begin()->second) continue;
    receiver.reorders = true;
    if (receiver.lost > 0) --receiver.lost;
  }
}

/// A frame counts as lost once a frame that was sent after it has arrived; no timeout is involved.
/// On a path that reorders frames, the second must have been sent a quarter of a round trip later,
/// as in RFC 8985.
std::vector<Sequence> SendWindow::find_lost(const Receiver& receiver, const Ack& ack) const {
  std::vector<Sequence> lost;
  const Stamp allowance = receiver.reorders ? (receiver.round_trip.smoothed() / 4).count() : 0;
  // This uses what the present acknowledgement says, and not the highest value so far, because a
  // receiver that removes this member from its view forgets the frames that it held.
  const Sequence seen = std::clamp(ack.seen, receiver.received, last_);
  const Stamp latest_seen = seen > receiver.received ? sent(seen).stamp : 0;
  const auto add_if_lost = [&](Sequence sequence, bool later_one_seen) {
    const auto resent = receiver.resent.find(sequence);
    const bool first_try = resent == receiver.resent.end();
    const Stamp stamp = first_try ? sent(sequence).stamp : resent->second;
    const Stamp arrived = std::max(ack.echo, first_try && later_one_seen ? latest_seen : 0);
    if (stamp + allowance < arrived) lost.push_back(sequence);
  };
  Sequence next = receiver.received + 1;
  for (const Ack::Gap& gap : ack.gaps) {
    for (next = std::max(next, gap.first); next <= last_ && next - gap.first < gap.count; ++next) {
      if (lost.size() >= congestion_.window()) return lost;
      add_if_lost(next, true);
    }
  }
  const Sequence tail_end = std::min(last_, seen + max_tail_repairs);
  for (next = std::max(next, seen + 1); next <= tail_end; ++next) add_if_lost(next, false);
  // If a run is lost, all later ones may be. Once the last frame has arrived, they show as a gap.
  const bool run_lost = !lost.empty() && lost.back() > seen && sent(lost.back()).span.count > 1;
  if (run_lost && tail_end < last_) add_if_lost(last_, false);
  return lost;
}

void SendWindow::queue_repairs(MemberId member, Receiver& receiver, const Ack& ack) {
  for (const Sequence sequence : find_lost(receiver, ack)) {
    const bool first = receiver.resent.insert_or_assign(sequence, unsent_stamp).second;
    ++(first && congestion_.is_telling(sequence) ? receiver.lost : receiver.lost_earlier);
    repairs_[member][sequence] = !first;
  }
  receiver.hides_losses = ack.gaps.size() == max_gaps_per_ack;
}

/// Sends one repair to each receiver that needs any. They take different paths, so together they
/// count as one datagram in the pace.
void SendWindow::send_repairs() {
  bool repeated = false;
  for (auto entry = repairs_.begin(); entry != repairs_.end();) {
    auto& [member, wanted] = *entry;
    Receiver& receiver = receivers_.at(member);
    wanted.erase(wanted.begin(), wanted.upper_bound(receiver.received));
    if (!wanted.empty()) {
      const auto next = wanted.extract(wanted.begin());
      repeated |= next.mapped();
      retransmit(member, receiver, next.key(), wanted.empty());
    }
    entry = wanted.empty() ? repairs_.erase(entry) : std::next(entry);
  }
  congestion_.note_repair(repeated);
}

void SendWindow::retransmit(MemberId member, Receiver& receiver, Sequence sequence, bool ask) {
  Batch batch = part(sequence);
  const Stamp stamp = receiver.resent[sequence] = next_stamp();
  if (sequence == receiver.received + 1 && ++receiver.futile_repairs == futile_repairs_to_report) {
    output_.report_stuck(member, batch.body.size());
  }
  output_.retransmit(std::move(batch), member, sequence, ask ? stamp : 0);
}

/// Frees what all receivers have credited, and moves the congestion window on.
void SendWindow::slide() {
  const Sequence consumed = least_consumed_.value_or(last_);
  arrived_ = least_seen_.value_or(last_);
  for (; !sent_.empty() && sent_.front().span.last() <= consumed; sent_.pop_front()) {
    sent_bytes_ -= window_cost(sent_.front().batch, sent_.front().span);
  }
  if (!settings_.lossy || !congestion_.round_over(arrived_)) return;
  CongestionControl::Round round{arrived_};
  for (auto& [member, receiver] : receivers_) {
    round.lost = std::max(round.lost, std::exchange(receiver.lost, 0));
    round.lost_earlier = std::max(round.lost_earlier, std::exchange(receiver.lost_earlier, 0));
    round.losses_hidden |= receiver.hides_losses;
    round.round_trip = std::max(round.round_trip, receiver.round_trip.current());
  }
  congestion_.end_round(round, last_);
}

void SendWindow::schedule_probe(Receiver& receiver) {
  // A stream loses frames only when its connection breaks.
  const Duration least = (settings_.lossy ? 1ms : 100ms) + time_to_read_acks();
  const Duration overdue = std::max(receiver.round_trip.timeout(), least) + ack_delay;
  const int doublings = std::clamp(receiver.probes - probes_before_backoff, 0, 8);
  const Duration pause = std::max(overdue, std::min(overdue * (1 << doublings), max_probe_pause));
  receiver.probe_at = environment_.now() + pause;
  probe_timer_.start_within(pause);
}

Duration SendWindow::time_to_read_acks() const {
  return 1ms * (receivers_.size() / acks_per_millisecond);
}

void SendWindow::probe_overdue() {
  const TimePoint now = environment_.now();
  TimePoint next = TimePoint::max();
  for (auto& [member, receiver] : receivers_) {
    if (receiver.probe_at <= now) {
      ++receiver.probes;
      output_.probe(member, receiver.received + 1, next_stamp());
      schedule_probe(receiver);
    }
    next = std::min(next, receiver.probe_at);
  }
  // Each call walks through all receivers, so with many of them the calls are kept apart.
  if (next != TimePoint::max()) probe_timer_.start(std::max(next - now, time_to_read_acks()));
}

Stamp SendWindow::clock() const {
  return environment_.now().time_since_epoch().count();
}

Stamp SendWindow::next_stamp() {
  return last_stamp_ = std::max(last_stamp_ + 1, clock());
}

}  // namespace covey
