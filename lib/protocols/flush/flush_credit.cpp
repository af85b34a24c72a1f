#include <algorithm>

#include "config/text.h"
#include "protocols/flush/flush_protocol.h"
#include "stack/signals.h"

namespace covey {
namespace {

using namespace std::chrono_literals;

/// While nothing waits for them, confirmations only free memory.
constexpr Duration idle_poll_pause = 500ms;
constexpr Duration first_poll_pause = 8ms;
constexpr int polls_before_backoff = 4;
constexpr int max_poll_doublings = 5;
/// Each member that is polled adds this to the pause, since its answer takes time to read.
constexpr Duration poll_pause_per_member = 50us;

}  // namespace

void Flush::acknowledge(MemberId sender, bool unicast) {
  if (!view_->contains(sender)) return;
  Header header = header_of(Header::ACK, view_->id());
  if (unicast) {
    header.set_position(inbound_.of(sender));
  } else if (const ViewLog::Stream* stream = logs_.at(view_->id()).find(sender)) {
    header.set_position(stream->delivered);
  }
  header.set_unicast(unicast);
  header.set_paused(paused_);
  if (paused_) refused_.emplace(sender, unicast);
  Batch batch = control(sender, header.SerializeAsString());
  batch.relayed = !unicast;
  env().pass_down(std::move(batch));
}

void Flush::take_multicast_ack(MemberId from, const Header& header) {
  note_ack(multicasts_, from, header, view_start_ + header.position());
  send_multicasts();
  leave_if_confirmed();
}

void Flush::note_ack(CreditWindow& window, MemberId from, const Header& header,
                     StreamPosition position) {
  window.acknowledge(from, position, header.paused());
  if (!header.paused()) return void(urgent_polls_ = 0);
  if (const auto duration = window.note_blocking(from, env().now())) {
    env().pass_down(builtin_signal(Blocking{from, *duration, !header.unicast()}));
  }
}

void Flush::set_paused(bool paused) {
  paused_ = paused;
  if (!paused) {
    for (const auto& [sender, unicast] : std::exchange(refused_, {})) acknowledge(sender, unicast);
  }
  send_multicasts();
  const auto own = outbound_.find(self_id());
  if (own != outbound_.end()) send_unicasts(self_id(), own->second);
}

void Flush::schedule_poll(const CreditWindow& window) {
  const bool untold = &window == &multicasts_ && view_start_ + told_stable_ < window.end();
  if (!window.owed_credit() && !untold) return;
  if (!window.blocked() && !leave_timer_.running()) {
    if (!poll_timer_.running()) poll_timer_.start(idle_poll_pause);
    return;
  }
  const int doublings = std::clamp(urgent_polls_ - polls_before_backoff, 0, max_poll_doublings);
  poll_timer_.start_within(first_poll_pause * (1 << doublings) +
                           poll_pause_per_member * window.receivers().size());
}

/// Confirmations are sent once, and only when asked for. A poll makes up for those that are lost.
void Flush::poll() {
  urgent_polls_ = std::min(urgent_polls_ + 1, polls_before_backoff + max_poll_doublings);
  tell_stable();
  poll_receivers(multicasts_, false);
  for (const auto& [member, outbound] : outbound_) poll_receivers(outbound.window, true);
}

void Flush::poll_receivers(const CreditWindow& window, bool unicast) {
  Header header = header_of(Header::POLL, view_->id());
  header.set_unicast(unicast);
  for (const auto& [member, receiver] : window.receivers()) {
    if (receiver.credit == window.end()) continue;
    Batch batch = control(member, header.SerializeAsString());
    batch.relayed = !unicast;
    env().pass_down(std::move(batch));
  }
  schedule_poll(window);
}

/// Lets the members forget multicasts, if no later multicast has told them that they may.
void Flush::tell_stable() {
  const StreamPosition stable = multicasts_.stable() - view_start_;
  if (std::exchange(told_stable_, stable) == stable) return;
  Header header = header_of(Header::STABLE, view_->id());
  header.set_stable(stable);
  send(everyone, header);
  trim_log(self_id(), stable);
}

/// The layers below cannot do the waiting, because a message that they have confirmed may still be
/// dropped by a member that is in the middle of a flush.
void Flush::begin_leave(const Leave& request) {
  if (leave_) return;
  const Duration time =
      time_to_drain(request, stack().resolved().find(Rank::gms)->attributes, env().now());
  leave_ = Leave{env().now() + time};
  leave_timer_.start(time);
  urgent_polls_ = 0;
  set_paused(false);
  if (view_) poll();
  leave_if_confirmed();
}

void Flush::leave_if_confirmed() {
  if (!leave_timer_.running()) return;
  const auto confirmed = [](const CreditWindow& window) {
    return !window.blocked() && window.stable() == window.end();
  };
  const bool all = confirmed(multicasts_) && std::ranges::all_of(outbound_, [&](const auto& entry) {
                     return confirmed(entry.second.window);
                   });
  if (all) finish_leave();
}

void Flush::finish_leave() {
  leave_timer_.stop();
  report_undelivered([](MemberId /*member*/) { return true; });
  multicasts_.drop_waiting();
  for (auto& [member, outbound] : outbound_) outbound.window.drop_waiting();
  env().pass_down(leave_.value_or(Leave{}));
}

void Flush::report_undelivered(const std::function<bool(MemberId)>& given_up) {
  if (!view_) return;
  std::set<MemberId> lacking;
  // The positions in `kept` count from `start`.
  const auto count = [&](const CreditWindow& window, const std::deque<StreamEntry>& kept,
                         StreamPosition start) {
    std::optional<StreamPosition> least;
    for (const auto& [member, receiver] : window.receivers()) {
      if (!given_up(member) || (!window.blocked() && receiver.delivered == window.end())) continue;
      lacking.insert(member);
      least = std::min(least.value_or(receiver.delivered), receiver.delivered);
    }
    if (!least) return std::size_t{0};
    std::size_t bytes = window.waiting_bytes();
    for (const StreamEntry& entry : kept) {
      if (start + entry.start >= *least) bytes += entry.batch.body.size();
    }
    return bytes;
  };
  const ViewLog::Stream* own = logs_.at(view_->id()).find(self_id());
  const std::deque<StreamEntry> none;
  std::size_t bytes = count(multicasts_, own != nullptr ? own->kept : none, view_start_);
  for (const auto& [member, outbound] : outbound_)
    bytes += count(outbound.window, outbound.kept, 0);
  if (lacking.empty()) return;

  std::vector<std::string> names;
  names.reserve(lacking.size());
  for (const MemberId member : lacking) names.push_back(view_->find(member)->name);
  env().pass_up(builtin_signal(Undelivered{bytes, config::excerpt(config::join(names))}));
}

}  // namespace covey
