#include "protocols/membership/joiner.h"

#include <algorithm>

#include "stack/indexed_view.h"
#include "stack/signals.h"
#include "stack/wire_layers.h"

namespace covey {
namespace {

constexpr Duration longest_join_round = std::chrono::milliseconds(100);
/// Each attempt sends at least this many requests, so that a lossy network seldom hides a group for
/// a whole attempt.
constexpr std::int64_t min_rounds_per_attempt = 5;
/// The longest that a slow look-up or connection puts off the founding of a group.
constexpr Duration longest_search = std::chrono::seconds(10);
/// After this many rounds without an answer from its contact, a joiner searches everywhere again.
constexpr int max_rounds_without_contact = 2;

}  // namespace

Joiner::Joiner(StackEnvironment& environment, const Attributes& gms, Actions actions)
    : environment_(environment),
      actions_(std::move(actions)),
      max_attempts_(gms.integer("max_join_attempts")),
      rounds_per_attempt_(
          std::max(min_rounds_per_attempt, gms.duration("join_timeout") / longest_join_round)),
      round_time_(gms.duration("join_timeout") / rounds_per_attempt_) {}

void Joiner::start(bool join_only) {
  join_only_ = join_only;
  started_ = environment_.now();
  next_round();
}

bool Joiner::next_attempt() {
  round_ = 0;
  const bool worth_waiting = std::exchange(worth_waiting_, false);
  if (!worth_waiting && !mismatch_.empty()) {
    actions_.give_up(mismatch_);
    return false;
  }
  if (join_only_ || (worth_waiting && ++attempts_ != max_attempts_)) return true;
  if (worth_waiting) {
    environment_.log(LogLevel::warning,
                     "other members answer, but no coordinator took this one in; it starts a "
                     "group of its own, and will merge when it can");
  } else if (environment_.wire().bound.empty()) {
    environment_.log(LogLevel::info,
                     "no other member answers through a router, so this one founds a group. A "
                     "member on TUNNEL reaches those on TCP only if they have gossip_router_hosts");
  }
  actions_.found_group();
  return false;
}

void Joiner::next_round() {
  if (round_ == rounds_per_attempt_ && !next_attempt()) return;
  ++round_;
  asked_this_round_ = false;
  timer_.start(round_time_);
  heard_this_round_ = 0;
  if (++rounds_without_contact_ > max_rounds_without_contact) contact_.reset();
  environment_.pass_down(builtin_signal(crowded_ && contact_ ? Find{contact_->member} : Find{}));
}

void Joiner::note_contact(const Found& found) {
  crowded_ |= std::max(++heard_this_round_, found.view_size) > default_full_mesh;
  if (found.joining() && found.member.id > environment_.self().id) return;
  const bool better =
      !contact_ || found.view_size > contact_->view_size ||
      (found.view_size == contact_->view_size && found.member.id < contact_->member.id);
  if (!better && found.member.id != contact_->member.id) return;
  contact_ = found;
  rounds_without_contact_ = 0;
}

void Joiner::on_searching(const Searching& search) {
  if (!timer_.running()) return;
  if (search.obstacle || environment_.now() - started_ < longest_search) round_ = 1;
}

void Joiner::on_mismatch(const Mismatch& mismatch) {
  // Otherwise an outsider could keep a protected group from ever starting.
  if (!mismatch.forgeable || !is_sealed(environment_.resolved())) mismatch_ = mismatch.cause;
}

void Joiner::on_found(const Found& found, bool compatible) {
  if (!timer_.running()) return;
  if (compatible) note_contact(found);
  // Of those who start together, the lowest id founds the group.
  worth_waiting_ |= found.joining() ? found.member.id < environment_.self().id : compatible;
  if (found.joining()) return;
  if (!std::exchange(asked_this_round_, true)) {
    ++requests_;
    actions_.ask_to_join(found.coordinator);
  }
  // The coordinator may be unreachable from here, while its members can still reach it and pass the
  // request on.
  if (requests_ > 1 && found.member.id != found.coordinator.id) actions_.ask_to_join(found.member);
}

}  // namespace covey
