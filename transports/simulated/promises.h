#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "covey/batch.h"
#include "simulated/lead_promises.h"
#include "simulated/synchrony_promises.h"

namespace covey::sim {

/// Watches what all members install, send and deliver, and notes the first promise that is broken.
///
/// - A member's view numbers rise; one view id names one list, whose first member made it.
/// - Each sender's messages arrive whole, in order and never twice.
/// - None is skipped while sender and receiver have stayed in each other's views.
/// - Members whose stacks do not fit never share a view.
/// - Those of `LeadPromises` and, among members with FLUSH, of `SynchronyPromises`.
class Promises {
 public:
  /// SEQUENCER passes multicasts on, so they may arrive after their sender's removal. A member that
  /// comes from another group is not owed those that were ordered while it was there, and nor is a
  /// joiner whose group split before its first multicast.
  void expect_sequencer() { sequenced_ = true; }
  /// Keeps no record for each pair of members, and so no longer notices a skipped message.
  void forget_pairs() { tracks_pairs_ = false; }
  void on_start(const Member& member, int stack_kind, bool previous_release, bool keeps_state);
  /// The member has FLUSH. Call this after `on_start`.
  void expect_synchrony(MemberId member) { processes_[member].flushes = tracks_pairs_; }
  void on_view(const Member& member, const View& view);
  void on_leader_known(MemberId member, bool known);
  void on_end(MemberId member);
  /// Makes the next message from `sender` to `destination`, of at least eight bytes.
  Bytes make_message(MemberId sender, MemberId destination, std::size_t size);
  void on_delivery(const Member& receiver, const Batch& batch);
  /// For a multicast to a member that keeps a state, which may skip those that its state contains.
  Write on_write(const Member& receiver, const Batch& batch);
  LeadPromises& lead() { return lead_; }
  SynchronyPromises& synchrony() { return synchrony_; }
  /// Says whether all running members hold one view, and can reach each other.
  std::function<bool()> is_calm;
  /// Every running member is in the view, and none is of the previous release.
  bool all_vote_in(const View& view) const;

  /// How many messages the receiver is still owed by the sender.
  std::uint64_t outstanding(MemberId sender, MemberId receiver) const;
  /// Empty while all hold.
  const std::string& broken() const { return broken_; }
  /// Ignores an empty text.
  void report(std::string what);

 private:
  /// Messages of one kind, multicast or unicast, from one sender to one receiver.
  struct Stream {
    std::uint64_t delivered = 0;
    /// Messages up to this number were sent while the two were not in each other's views, and so
    /// may be missing.
    std::uint64_t excused = 0;
  };
  struct Pair {
    bool sender_has_receiver = false;
    bool receiver_lost_sender = false;
    std::uint64_t returned_in = 0;  ///< The view in which the receiver last took the sender back.
    Stream multicasts;
    Stream unicasts;
  };
  struct Process {
    std::string name;
    int stack_kind = 0;
    bool previous_release = false;
    bool running = true;
    bool leader_known = false;
    bool keeps_state = false;
    bool flushes = false;
    bool observer = false;
    bool has_multicasts = false;
    std::uint64_t last_leaderless_multicast = 0;
    View view;
  };
  using Ends = std::pair<MemberId, MemberId>;

  std::uint64_t sent(MemberId sender, MemberId destination) const;
  void excuse_past(MemberId sender, MemberId receiver);
  void check_sending_view(const Member& receiver, const Batch& batch, std::uint64_t number);
  void check_view(const Member& member, const View& view);

  std::map<ViewId, std::vector<MemberId>> views_;
  std::map<ViewId, std::vector<std::uint64_t>> profiles_;
  std::map<MemberId, std::uint64_t> view_numbers_;
  std::map<Ends, std::uint64_t> sent_;
  std::map<Ends, Pair> pairs_;
  std::map<MemberId, Process> processes_;
  LeadPromises lead_;
  SynchronyPromises synchrony_;
  std::string broken_;
  bool sequenced_ = false;
  bool tracks_pairs_ = true;
};

}  // namespace covey::sim
