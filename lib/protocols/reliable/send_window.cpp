#include "protocols/reliable/send_window.h"

#include <algorithm>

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

}  // namespace

SendWindow::SendWindow(Environment& environment, Output& output, Settings settings, Sequence last)
    : environment_(environment),
      output_(output),
      settings_(settings),
      last_(last),
      arrived_(last) {}

void SendWindow::add_receiver(MemberId member) {
  receivers_.try_emplace(
      member, Receiver{.start = last_ + 1, .received = last_, .consumed = last_, .seen = last_});
}

void SendWindow::remove_receiver(MemberId member) {
  if (receivers_.erase(member) == 0) return;
  slide();
  send_backlog();
}

void SendWindow::push(Batch&& batch) {
  if (backlog_.empty() && has_room()) return transmit(std::move(batch));
  backlog_.push_back(std::move(batch));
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
  std::map<MemberId, std::size_t> bytes;
  for (const auto& [member, receiver] : receivers_) {
    if (receiver.received == last_ && backlog_.empty()) continue;
    std::size_t& count = bytes[member] = unsent;
    for (Sequence next = receiver.received + 1; next <= last_; ++next) {
      count += sent(next).batch.body.size();
    }
  }
  return bytes;
}

void SendWindow::send_backlog() {
  while (!backlog_.empty() && has_room()) {
    transmit(std::move(backlog_.front()));
    backlog_.pop_front();
  }
}

bool SendWindow::has_room() {
  if (held_ || sent_bytes_ >= settings_.capacity) return false;
  if (!settings_.lossy || last_ - arrived_ < congestion_.frames()) return true;
  congestion_.note_limited();
  return false;
}

void SendWindow::transmit(Batch&& batch) {
  const Stamp stamp = next_stamp();
  const std::size_t cost = window_cost(batch);
  unasked_bytes_ += cost;
  const bool ask = unasked_bytes_ * acks_per_window >= settings_.capacity ||
                   (settings_.lossy && ++unasked_frames_ * acks_per_window >= congestion_.frames());
  if (ask) unasked_bytes_ = unasked_frames_ = 0;
  output_.transmit(batch, ++last_, ask ? stamp : 0);

  sent_.push_back({std::move(batch), stamp});
  sent_bytes_ += cost;
  for (auto& [member, receiver] : receivers_) {
    if (receiver.probe_at == TimePoint::max()) schedule_probe(receiver);
  }
  if (receivers_.empty()) slide();
}

void SendWindow::acknowledge(MemberId from, const Ack& ack) {
  const auto found = receivers_.find(from);
  if (found == receivers_.end() || ack.received > last_) return;
  Receiver& receiver = found->second;
  if (ack.unsynced || ack.received + 1 < receiver.start) {
    return output_.probe(from, receiver.received + 1, next_stamp());
  }
  record(receiver, ack);
  repair(from, receiver, ack);
  slide();
  send_backlog();
  watch_blocking(from, receiver, ack);
}

/// A receiver that withholds credit is probed, so its acknowledgements keep coming.
void SendWindow::watch_blocking(MemberId member, Receiver& receiver, const Ack& ack) {
  const bool holds_oldest = receiver.consumed + sent_.size() == last_;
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
  receiver.seen = std::max({receiver.seen, ack.received, std::min(ack.seen, last_)});
  if (ack.received <= receiver.received && consumed <= receiver.consumed) return;

  if (consumed > receiver.consumed) receiver.blocking_since.reset();
  receiver.received = std::max(receiver.received, ack.received);
  receiver.consumed = std::max(receiver.consumed, consumed);
  settle_repairs(receiver, ack);
  receiver.probes = receiver.futile_repairs = 0;
  receiver.probe_at = TimePoint::max();
  if (receiver.consumed < last_) schedule_probe(receiver);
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
      if (lost.size() >= congestion_.frames()) return lost;
      add_if_lost(next, true);
    }
  }
  const Sequence tail_end = std::min(last_, seen + max_tail_repairs);
  for (next = std::max(next, seen + 1); next <= tail_end; ++next) add_if_lost(next, false);
  return lost;
}

void SendWindow::repair(MemberId member, Receiver& receiver, const Ack& ack) {
  const std::vector<Sequence> lost = find_lost(receiver, ack);
  for (const Sequence sequence : lost) {
    const Batch& batch = sent(sequence).batch;
    const Stamp stamp = next_stamp();
    if (receiver.resent.insert_or_assign(sequence, stamp).second) ++receiver.lost;
    if (sequence == receiver.received + 1 &&
        ++receiver.futile_repairs == futile_repairs_to_report) {
      output_.report_stuck(member, batch.body.size());
    }
    output_.retransmit(batch, member, sequence, sequence == lost.back() ? stamp : 0);
  }
}

/// Frees what all receivers have credited, and moves the congestion window on.
void SendWindow::slide() {
  Sequence consumed = last_;
  std::size_t lost = 0;
  arrived_ = last_;
  for (const auto& [member, receiver] : receivers_) {
    consumed = std::min(consumed, receiver.consumed);
    arrived_ = std::min(arrived_, receiver.seen);
    lost = std::max(lost, receiver.lost);
  }
  while (sent_.size() > last_ - consumed) {
    sent_bytes_ -= window_cost(sent_.front().batch);
    sent_.pop_front();
  }
  if (!settings_.lossy || !congestion_.round_over(arrived_)) return;
  congestion_.end_round(lost, arrived_, last_);
  for (auto& [member, receiver] : receivers_) receiver.lost = 0;
}

void SendWindow::schedule_probe(Receiver& receiver) {
  // A stream loses frames only when its connection breaks.
  const Duration least = settings_.lossy ? 1ms : 100ms;
  const Duration overdue = std::max(receiver.round_trip.timeout(), least) + ack_delay;
  const int doublings = std::clamp(receiver.probes - probes_before_backoff, 0, 8);
  const Duration pause = std::max(overdue, std::min(overdue * (1 << doublings), max_probe_pause));
  receiver.probe_at = environment_.now() + pause;
  probe_timer_.start_within(pause);
}

void SendWindow::probe_overdue() {
  const TimePoint now = environment_.now();
  for (auto& [member, receiver] : receivers_) {
    if (receiver.probe_at == TimePoint::max()) continue;
    if (receiver.probe_at > now) {
      probe_timer_.start_within(receiver.probe_at - now);
      continue;
    }
    ++receiver.probes;
    output_.probe(member, receiver.received + 1, next_stamp());
    schedule_probe(receiver);
  }
}

Stamp SendWindow::clock() const {
  return environment_.now().time_since_epoch().count();
}

Stamp SendWindow::next_stamp() {
  return last_stamp_ = std::max(last_stamp_ + 1, clock());
}

}  // namespace covey
