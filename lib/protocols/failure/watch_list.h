#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>

#include "protocols/failure/heartbeat_timing.h"
#include "stack/indexed_view.h"

namespace covey {

/// The members that FD_ALL watches, and what it has heard from them.
///
/// In a small view that is everyone. In a large one it is the two neighbours on each of the view's
/// rings, as in Rapid, so the cost does not grow with the view. Where a neighbour is silent, the
/// watch reaches further along that ring until someone answers. So however many fail at once, each
/// of them has a watcher, and the oldest survivor watches all who are older. A member is also
/// watched for a while if frames to it go unanswered.
class WatchList {
 public:
  /// The times grow by timer ticks and not by the clock: if this process is paused it misses its
  /// ticks, and so does not blame the others for what it did not hear.
  struct Peer {
    Duration silence{};
    Duration direct_silence{};
    /// Other frames show that the member lives, but not which view it holds.
    Duration since_heartbeat{};
    bool suspected = false;
    /// The two exchange heartbeats unasked.
    bool neighbour = false;
    /// False from the start of a watch on someone who is no neighbour, until it answers.
    bool heard = false;
    /// For how long its heartbeats have named another view, if they do.
    std::optional<Duration> dissent;
    /// For how much longer it is watched, although it is no neighbour and all is well with it.
    Duration watch_left{};
    /// It has said that it does not hear this member directly, and gets a detour for this long.
    Duration detour_left{};
  };

  WatchList(MemberId self, const HeartbeatTiming& timing) : self_(self), timing_(timing) {}

  void install(std::shared_ptr<const IndexedView> view);
  /// Ages every record by one tick, and decides afresh who is watched.
  void tick();

  std::map<MemberId, Peer>& peers() { return peers_; }
  /// Null unless the member is watched.
  Peer* find(MemberId member);
  /// Watches another member of the view for at least that long.
  Peer& watch(MemberId member, Duration duration);

  /// Whether all whom it watches have been silent for well over the timeout.
  bool is_cut_off() const;

  /// These two are for direct frames to and from members that are not watched.
  void note_sent(MemberId member) { unanswered_[member].since_sent = {}; }
  void note_received(MemberId member) { unanswered_.erase(member); }

  /// Whether the member has been heard lately.
  bool is_heard(const Peer& peer) const {
    return peer.heard && !peer.suspected && peer.silence <= timing_.broken();
  }
  /// Whether it also agrees on the view.
  bool is_well(const Peer& peer) const {
    return is_heard(peer) && peer.dissent.value_or(Duration{}) <= timing_.broken();
  }
  /// Whether frames to it are best sent by way of another member.
  bool needs_detour(const Peer& peer) const {
    return peer.direct_silence > timing_.broken() || peer.detour_left > Duration{};
  }

 private:
  struct Unanswered {
    Duration age{};
    Duration since_sent{};
  };

  void watch_unanswered();
  void reach_along(std::size_t ring, std::ptrdiff_t direction, std::size_t most,
                   std::size_t& reach);

  const MemberId self_;
  const HeartbeatTiming timing_;
  std::shared_ptr<const IndexedView> view_;
  std::map<MemberId, Peer> peers_;
  std::map<MemberId, Unanswered> unanswered_;
  /// How many members are watched on each ring, backwards and forwards.
  std::array<std::array<std::size_t, 2>, IndexedView::rings> reach_{};
};

}  // namespace covey
