#include "protocols/failure/watch_list.h"

#include <algorithm>

namespace covey {
namespace {

/// A member that hears nobody looks no further than this along a ring. When the whole network
/// fails, every member would otherwise probe every other just as it comes back.
constexpr std::size_t max_reach_while_alone = 16;

}  // namespace

void WatchList::install(std::shared_ptr<const IndexedView> view) {
  view_ = std::move(view);
  for (const auto& [member, reason] : view_->view().departed) {
    peers_.erase(member.id);
    unanswered_.erase(member.id);
  }
  for (auto& [member, peer] : peers_) {
    peer.neighbour = false;
    peer.dissent.reset();
  }
  const auto add_neighbour = [&](MemberId member) {
    if (member == self_) return;
    Peer& peer = peers_[member];
    peer.neighbour = peer.heard = true;
  };
  if (!view_->large()) {
    unanswered_.clear();
    std::ranges::for_each(view_->sorted_ids(), add_neighbour);
    return;
  }
  for (std::size_t ring = 0; ring < IndexedView::rings; ++ring) {
    for (const int direction : {-1, 1}) add_neighbour(view_->along_ring(ring, self_, direction));
  }
}

WatchList::Peer* WatchList::find(MemberId member) {
  const auto found = peers_.find(member);
  return found != peers_.end() ? &found->second : nullptr;
}

WatchList::Peer& WatchList::watch(MemberId member, Duration duration) {
  Peer& peer = peers_[member];
  peer.watch_left = std::max(peer.watch_left, duration);
  return peer;
}

bool WatchList::is_cut_off() const {
  return std::ranges::all_of(peers_, [&](const auto& entry) {
    return entry.second.silence >= timing_.timeout + timing_.late();
  });
}

void WatchList::tick() {
  const Duration tick = timing_.tick();
  for (auto& [member, peer] : peers_) {
    peer.silence += tick;
    peer.direct_silence += tick;
    peer.since_heartbeat += tick;
    if (peer.dissent) *peer.dissent += tick;
    peer.watch_left -= std::min(peer.watch_left, tick);
    peer.detour_left -= std::min(peer.detour_left, tick);
  }
  if (!view_->large()) return;
  const bool alone =
      std::ranges::none_of(peers_, [&](auto& entry) { return is_heard(entry.second); });
  const std::size_t most = std::min(view_->size() - 1, alone ? max_reach_while_alone : SIZE_MAX);
  for (std::size_t ring = 0; ring < IndexedView::rings; ++ring) {
    reach_along(ring, -1, most, reach_[ring][0]);
    reach_along(ring, 1, most, reach_[ring][1]);
  }
  watch_unanswered();
  std::erase_if(peers_, [&](const auto& entry) {
    const Peer& peer = entry.second;
    return !peer.neighbour && peer.watch_left == Duration{} && is_well(peer) && !needs_detour(peer);
  });
}

/// Watches up to the first member that is well. While there is none, the reach doubles at each
/// tick.
void WatchList::reach_along(std::size_t ring, std::ptrdiff_t direction, std::size_t most,
                            std::size_t& reach) {
  reach = std::min(std::max<std::size_t>(2 * reach, 1), most);
  for (std::size_t steps = 1; steps <= reach; ++steps) {
    const auto offset = direction * static_cast<std::ptrdiff_t>(steps);
    const MemberId member = view_->along_ring(ring, self_, offset);
    if (is_well(watch(member, timing_.tick()))) reach = steps;
  }
}

/// A member is watched once frames have gone to it for as long as a heartbeat may be late, with
/// none in return.
void WatchList::watch_unanswered() {
  for (auto entry = unanswered_.begin(); entry != unanswered_.end();) {
    auto& [member, record] = *entry;
    const bool overdue = record.since_sent == Duration{} && record.age >= timing_.late();
    if (overdue) watch(member, timing_.timeout);
    record.age += timing_.tick();
    record.since_sent += timing_.tick();
    const bool done = overdue || record.since_sent > timing_.timeout;
    entry = done ? unanswered_.erase(entry) : std::next(entry);
  }
}

}  // namespace covey
