#include "protocols/membership/joiner.h"

#include <algorithm>

namespace covey {
namespace {

constexpr Duration longest_join_round = std::chrono::milliseconds(100);
/// Enough that a lossy network seldom hides a group for a whole attempt.
constexpr std::int64_t min_rounds_per_attempt = 5;

}  // namespace

Joiner::Joiner(Environment& environment, const Attributes& gms, Actions actions)
    : environment_(environment),
      actions_(std::move(actions)),
      max_attempts_(gms.integer("max_join_attempts")),
      rounds_per_attempt_(
          std::max(min_rounds_per_attempt, gms.duration("join_timeout") / longest_join_round)),
      round_time_(gms.duration("join_timeout") / rounds_per_attempt_) {}

void Joiner::start() {
  next_round();
}

void Joiner::next_round() {
  if (round_ == rounds_per_attempt_) {
    if (!std::exchange(worth_waiting_, false)) return actions_.found_group();
    if (++attempts_ == max_attempts_) {
      environment_.log(LogLevel::warning,
                       "other members answer, but no coordinator took this one in; it starts a "
                       "group of its own, and will merge when it can");
      return actions_.found_group();
    }
    round_ = 0;
  }
  ++round_;
  asked_this_round_ = false;
  timer_.start(round_time_);
  environment_.pass_down(Signal{Find{}});
}

void Joiner::on_found(const Found& found) {
  if (!timer_.running()) return;
  // Of those who start together, the lowest id founds the group.
  worth_waiting_ = worth_waiting_ || !found.joining() || found.member.id < environment_.self().id;
  if (found.joining()) return;
  if (!std::exchange(asked_this_round_, true)) {
    ++requests_;
    actions_.ask_to_join(found.coordinator);
  }
  // The coordinator may be out of our reach, and yet within that of its members.
  if (requests_ > 1 && found.member.id != found.coordinator.id) actions_.ask_to_join(found.member);
}

}  // namespace covey
