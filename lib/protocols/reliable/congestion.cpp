#include "protocols/reliable/congestion.h"

#include <algorithm>
#include <utility>

namespace covey {
namespace {

constexpr std::size_t min_frames_in_flight = 16;
constexpr std::size_t max_frames_in_flight = 1 << 16;
constexpr std::size_t tolerated_loss_percent = 4;
/// Fewer losses than this are no sign of congestion, however few frames the round had.
constexpr std::size_t min_telling_losses = 3;

}  // namespace

void RoundTrip::sample(Duration measured) {
  if (!std::exchange(known_, true)) {
    smoothed_ = measured;
    variation_ = measured / 2;
    return;
  }
  variation_ += (std::chrono::abs(smoothed_ - measured) - variation_) / 4;
  smoothed_ += (measured - smoothed_) / 8;
}

void CongestionWindow::end_round(std::size_t lost, Sequence arrived, Sequence last_sent) {
  const std::size_t sent = std::min<Sequence>(arrived - std::min(arrived, round_start_), frames_);
  const bool congested = lost >= min_telling_losses && lost * 100 > sent * tolerated_loss_percent;
  // The round after the window was reduced still reports on frames that were sent before the
  // reduction.
  const bool stale = std::exchange(just_shrunk_, false);
  if (congested && !stale) {
    frames_ = std::max(min_frames_in_flight, frames_ * 6 / 10);
    slow_start_ = false;
    just_shrunk_ = true;
  } else if (!congested && limited_) {
    const std::size_t growth = slow_start_ ? frames_ : std::max<std::size_t>(2, frames_ / 16);
    frames_ = std::min(max_frames_in_flight, frames_ + growth);
  }
  limited_ = false;
  round_start_ = arrived;
  round_end_ = last_sent;
}

}  // namespace covey
