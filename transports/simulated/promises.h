#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "covey/batch.h"

namespace covey::sim {

/// Watches what all members install, send and deliver, and notes the first promise that is broken.
///
/// - A member's view numbers rise; one view id names one list, whose first member made it.
/// - Each sender's messages arrive whole, in order and never twice.
/// - None is skipped while sender and receiver have stayed in each other's views.
class Promises {
 public:
  /// SEQUENCER passes multicasts on, so they may arrive after their sender's removal. A member that
  /// comes from another group is not owed those that were ordered while it was there.
  void expect_sequencer() { sequenced_ = true; }
  void on_view(const Member& member, const View& view);
  /// Makes the next message from `sender` to `destination`, of at least eight bytes.
  Bytes make_message(MemberId sender, MemberId destination, std::size_t size);
  void on_delivery(const Member& receiver, const Batch& batch);

  /// How many messages the receiver is still owed by the sender.
  std::uint64_t outstanding(MemberId sender, MemberId receiver) const;
  /// Empty while all hold.
  const std::string& broken() const { return broken_; }
  void report(std::string what);

 private:
  /// Messages of one kind, multicast or unicast, from one sender to one receiver.
  struct Stream {
    std::uint64_t delivered = 0;
    std::uint64_t excused = 0;  ///< Up to here they were sent while the two were apart.
  };
  struct Pair {
    bool sender_has_receiver = false;
    bool receiver_lost_sender = false;
    Stream multicasts;
    Stream unicasts;
  };
  using Ends = std::pair<MemberId, MemberId>;

  std::uint64_t sent(MemberId sender, MemberId destination) const;
  void excuse_past(MemberId sender, MemberId receiver);
  void check_view(const Member& member, const View& view);

  std::map<ViewId, std::vector<MemberId>> views_;
  std::map<MemberId, std::uint64_t> view_numbers_;
  std::map<Ends, std::uint64_t> sent_;
  std::map<Ends, Pair> pairs_;
  std::string broken_;
  bool sequenced_ = false;
};

}  // namespace covey::sim
