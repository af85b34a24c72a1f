#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <unordered_map>

#include "covey/protocol.h"
#include "protocols/failure/paths.h"
#include "stack/indexed_view.h"
#include "stack/rate_limit.h"

namespace covey {

namespace wire {
class Liveness;
}  // namespace wire

/// Routes frames round broken links, by way of other members.
///
/// In a small view, every heartbeat carries a report of the members that its sender does not hear
/// directly. From these reports, this class works out which members need a detour, and who is the
/// first hop on it. A large view has no such reports, so there it is told whom to try.
/// FD_ALL owns it, because FD_ALL sends the heartbeats and sees every frame.
class Detours {
 public:
  struct Timing {
    Duration report_lifetime;  ///< A report that is older than this is not used.
    Duration timeout;          ///< A member that is silent for this long is suspected.
  };
  /// Adds the header to the batch, and passes the batch down the stack.
  using Send = std::function<void(Batch&&, const wire::Liveness& header)>;

  Detours(Environment& environment, Timing timing, Send send);

  void install(std::shared_ptr<const IndexedView> view);
  /// Stores the report from a heartbeat that another member sent in the present view.
  void take_report(MemberId from, MemberBits unheard);
  void age_reports(Duration elapsed);
  /// Chooses the detours afresh. `is_unheard` says whether the direct link from a member is broken.
  void update(const std::function<bool(MemberId)>& is_unheard);
  /// For a large view, in place of `update`. `unheard` asks the target to answer by a detour too.
  void set(MemberId target, MemberId first_hop, bool unheard);
  void clear();
  /// This member's own report, for its heartbeats.
  const MemberBits& own_report() const { return unheard_; }

  bool needed_for(MemberId target) const { return first_hops_.contains(target); }
  /// Sends the batch to `target` by its detour.
  void send(Batch batch, MemberId target);
  /// Sends a copy of a multicast to each member that needs a detour and is `wanted`.
  void send_copies(const Batch& multicast, const std::function<bool(MemberId)>& wanted);
  /// Passes on a frame that is on a detour to another member.
  void forward(wire::Liveness& header, Batch&& batch);
  /// Warns, at a limited rate, that the frames from `origin` arrive only by way of `last_hop`.
  void warn_of_broken_link(MemberId origin, MemberId last_hop);

 private:
  struct Report {
    MemberBits unheard;
    Duration age = std::chrono::hours(1);
  };

  MemberId next_hop(MemberId target) const;

  Environment& environment_;
  const Timing timing_;
  const Send send_;
  std::shared_ptr<const IndexedView> view_;
  std::unordered_map<MemberId, Report> reports_;  ///< One for each other member of a small view.
  MemberBits unheard_;
  std::map<MemberId, MemberId> first_hops_;  ///< By target, for those that need a detour.
  std::set<MemberId> unheard_targets_;
  RateLimit warning_;
  std::uint64_t& bridged_frames_ = environment_.counter("bridged_frames");
};

}  // namespace covey
