#pragma once

#include <deque>
#include <functional>
#include <map>
#include <set>

#include "consensus/types.h"
#include "covey/clock.h"
#include "covey/view.h"
#include "raft/messages.pb.h"

namespace covey::raft {

struct Read {
  MemberId client;
  wire::Request request;
  std::uint64_t round;  ///< The round of heartbeats that must confirm the lead first.
  TimePoint answer_by;  ///< For a watch that finds no change.
  Index index = 0;      ///< What must be applied first; zero until the round is confirmed.
};

/// The reads that a leader has yet to answer. Each waits for its round, and then for its client's
/// turn. A watch that finds no change sleeps until a key with its prefix is written.
class WaitingReads {
 public:
  /// Drops a repeat of a read that is waiting.
  void add(Read read);
  /// Call it for each read that was taken, and is neither put back nor put to sleep.
  void forget(const Read& read) { known_.erase({read.client, read.request.id()}); }
  bool empty() const { return known_.empty(); }
  std::size_t awake() const { return known_.size() - sleeping_.size(); }
  std::size_t sleeping() const { return sleeping_.size(); }

  /// The lead is confirmed up to `round`, and the next job will have applied `applied`.
  void confirm(std::uint64_t round, Index commit, Index applied);
  /// At most one read of each client in turn, again and again, from the clients that have room for
  /// an answer.
  std::vector<Read> take(std::size_t most, const std::function<bool(MemberId)>& has_room);
  /// Its client has the next turn.
  void put_back(Read read);

  void put_to_sleep(Read watch);
  /// For these two, `revision` is that of the state before the next job. No key of a watch that
  /// still sleeps has changed up to it.
  void wake_for_key(std::string_view key, std::uint64_t revision);
  void wake_overdue(TimePoint now, std::uint64_t revision);

 private:
  using Sleepers = std::multimap<std::string, Read, std::less<>>;

  Sleepers::iterator wake(Sleepers::iterator watch, std::uint64_t revision);

  std::set<std::pair<MemberId, std::uint64_t>> known_;
  std::deque<Read> unconfirmed_;  ///< In the order of their rounds.
  std::map<MemberId, std::deque<Read>> ready_;
  MemberId next_client_{};
  Sleepers sleeping_;  ///< By prefix.
};

}  // namespace covey::raft
