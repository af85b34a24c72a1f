#include "protocols/reliable/congestion.h"

#include <utility>

namespace covey {
namespace {

constexpr std::size_t min_window = 16;
constexpr std::size_t max_window = 1 << 16;
constexpr std::size_t tolerated_loss_percent = 4;
/// Fewer losses than this are no sign of congestion, however few frames the round had.
constexpr std::size_t min_telling_losses = 3;
/// The losses that a doubled burst causes are reported within this many rounds.
constexpr std::size_t trial_rounds = 3;
constexpr std::size_t max_patience = 256;
/// Timers cost more than such a short burst does harm.
constexpr std::size_t min_paced_burst = 2;
/// A burst grows only while it holds no more than the pace sends in this time. On a slow path a
/// longer one would save no noticeable work.
constexpr Duration max_burst_time = std::chrono::microseconds(500);
constexpr Duration max_timer_lateness = std::chrono::milliseconds(1);

}  // namespace

void RoundTrip::sample(Duration measured) {
  latest_ = measured;
  if (!std::exchange(known_, true)) {
    smoothed_ = measured;
    variation_ = measured / 2;
    return;
  }
  variation_ += (std::chrono::abs(smoothed_ - measured) - variation_) / 4;
  smoothed_ += (measured - smoothed_) / 8;
}

bool BurstLimit::on_trial() const {
  return datagrams_ > min_paced_burst && rounds_since_doubling_ < trial_rounds;
}

void BurstLimit::end_round(bool lossy, bool clean) {
  if (lossy) {
    if (rounds_since_doubling_ < trial_rounds) patience_ = std::min(max_patience, 8 * patience_);
    datagrams_ = std::max<std::size_t>(1, datagrams_ / 2);
    rounds_since_doubling_ = trial_rounds;
  } else if (++rounds_since_doubling_ == trial_rounds) {
    patience_ = std::max(min_patience, patience_ / 2);
  }
  clean_rounds_ = clean ? clean_rounds_ + 1 : 0;
  if (!std::exchange(limited_, false) || clean_rounds_ < patience_) return;
  datagrams_ = std::min(max_window, 2 * datagrams_);
  clean_rounds_ = rounds_since_doubling_ = 0;
}

CongestionControl::CongestionControl() {
  set_pace(RoundTrip().current());
}

std::size_t CongestionControl::run_length(std::size_t wanted) {
  if (wanted > burst_.datagrams()) burst_.note_limited();
  return std::min({wanted, burst_.datagrams(), window_ / 2});
}

void CongestionControl::resume(TimePoint now, bool repairing) {
  // Time in which there was nothing to send, or no room, earns one burst and no more. Time that was
  // lost to a late timer is made up for.
  const auto burst =
      static_cast<Duration::rep>(std::max(min_paced_burst, repairing ? 0 : burst_.datagrams()));
  const Duration lateness = std::exchange(waiting_, false) ? max_timer_lateness : Duration{};
  next_due_ = std::max(next_due_, now - spacing_ * (burst - 1) - lateness);
}

Duration CongestionControl::wait(TimePoint now) {
  if (next_due_ <= now) return {};
  burst_.note_limited();
  limited_ = waiting_ = true;
  return next_due_ - now;
}

void CongestionControl::note_sent(std::size_t datagrams) {
  next_due_ += spacing_ * static_cast<Duration::rep>(datagrams);
}

void CongestionControl::note_repair(bool repeated) {
  note_sent(1);
  if (repeated) ++repeated_repairs_;
}

void CongestionControl::set_pace(Duration round_trip) {
  spacing_ = round_trip / static_cast<Duration::rep>(window_);
}

void CongestionControl::end_round(const Round& round, Sequence last_sent) {
  const std::size_t lost = round.lost;
  const std::size_t sent = std::min(round.arrived - std::min(round.arrived, round_start_), window_);
  const bool overrun = std::exchange(repeated_repairs_, 0) >= window_;
  const auto too_many = [&](std::size_t losses) {
    return losses >= min_telling_losses && losses * 100 > sent * tolerated_loss_percent;
  };
  const bool congested = overrun || too_many(lost);
  const bool clean = (lost + round.lost_earlier) * 100 <= sent && !round.losses_hidden;
  if (congested) {
    // If a longer burst has just been tried, that is taken for the cause.
    if (overrun || !burst_.on_trial()) {
      const bool far_off = std::exchange(slow_start_, false) || overrun || 2 * lost > window_;
      window_ = std::max(min_window, window_ * (far_off ? 6 : 8) / 10);
    }
    slowed_at_ = last_sent;
  } else if (limited_ && !round.losses_hidden) {
    const std::size_t growth = slow_start_ && clean ? sent : std::max<std::size_t>(2, window_ / 16);
    window_ = std::min(max_window, window_ + growth);
  }
  set_pace(round.round_trip);
  const bool worth_doubling = spacing_ * 2 * burst_.datagrams() <= max_burst_time;
  burst_.end_round(congested || too_many(lost + round.lost_earlier), clean && worth_doubling);
  limited_ = false;
  round_start_ = round.arrived;
  // A round in which nothing was sent would say nothing about the path.
  round_end_ = std::max(last_sent, round.arrived + 1);
}

}  // namespace covey
