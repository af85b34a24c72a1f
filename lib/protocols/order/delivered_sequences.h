#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <map>

#include "base/limits.h"
#include "covey/view.h"

namespace covey {

/// The sequence number of the last multicast delivered from each sender. Senders that left recently
/// are remembered too, since their messages may still be on the way, and a merge may bring them
/// back.
class DeliveredSequences {
 public:
  std::uint64_t of(MemberId sender) const {
    const auto found = last_.find(sender);
    return found == last_.end() ? 0 : found->second;
  }

  /// The sum over all senders.
  std::uint64_t total() const { return total_; }

  /// Returns false if the sender's number was already that high.
  bool advance(MemberId sender, std::uint64_t sequence) {
    const std::uint64_t before = of(sender);
    if (sequence <= before) return false;
    total_ += sequence - before;
    if (last_.insert_or_assign(sender, sequence).second) arrivals_.push_back(sender);
    return true;
  }

  /// Forgets the longest-gone senders once more of them are remembered than a group can have
  /// members.
  void trim(const View& view) {
    std::erase_if(arrivals_, [&](MemberId sender) {
      return last_.size() > 2 * limits::members && !view.contains(sender) && last_.erase(sender);
    });
  }

  /// To and from a Protobuf map.
  template <typename Map>
  void write(Map& out) const {
    for (const auto& [sender, sequence] : last_) out[static_cast<std::uint64_t>(sender)] = sequence;
  }

  template <typename Map>
  void merge(const Map& in) {
    // A Protobuf map has no fixed order, and a simulation must replay.
    for (const auto& [sender, sequence] :
         std::map<std::uint64_t, std::uint64_t>(in.begin(), in.end())) {
      advance(MemberId{sender}, sequence);
    }
  }

  /// Whether, for every member of the view, at least as much has been delivered as `floor` says.
  bool covers(const DeliveredSequences& floor, const View& view) const {
    return std::ranges::all_of(
        view.members, [&](const Member& member) { return of(member.id) >= floor.of(member.id); });
  }

 private:
  std::map<MemberId, std::uint64_t> last_;
  std::deque<MemberId> arrivals_;
  std::uint64_t total_ = 0;
};

}  // namespace covey
