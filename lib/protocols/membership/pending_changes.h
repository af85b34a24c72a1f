#pragma once

#include <map>
#include <vector>

#include "stack/indexed_view.h"

namespace covey {

/// The changes that the next view should make. Every member keeps track of who is gone, and the
/// first member of the view that is not gone acts as coordinator. No other rule of succession is
/// needed.
class PendingChanges {
 public:
  /// A member that left or crashed keeps that reason.
  void mark_gone(MemberId member, LeaveReason reason);
  /// Takes back a mark of `unreachable`.
  void mark_heard(MemberId member);
  /// Requires that it is not among the joiners yet.
  void add_joiner(Member member);
  void add_subgroup(View subgroup);
  /// A newer record of a member of the view. The next view takes it, but `empty` ignores it, since
  /// such views are made at a pace of their own.
  void add_profile(Member member);

  bool has_profiles() const { return !profiles_.empty(); }
  bool empty() const { return gone_.empty() && joiners_.empty() && subgroups_.empty(); }
  bool is_gone(MemberId member) const { return gone_.contains(member); }
  bool has_unreachable() const;
  bool has_joiner(MemberId member) const;
  /// Returns why the member counts as gone, or `otherwise` if it does not.
  LeaveReason reason_for(MemberId member, LeaveReason otherwise) const;
  /// Null if all are gone.
  const Member* acting_coordinator(const View& view) const;
  /// Returns the view with only the members that are not gone, and without its lists of who joined
  /// and departed.
  View survivors(const View& view) const;
  /// The survivors and all who have been admitted. One that is admitted again is listed twice.
  std::vector<const Member*> expected_members(const View& view) const;
  /// The view that follows, numbered above `view`, every subgroup and `highest_number`. It leaves
  /// out the newcomers that would take it past `most` members, as when a suspect's place was
  /// promised to them and the suspect has since been heard.
  View next_view(const View& view, std::uint64_t highest_number, std::size_t most) const;
  /// Forgets what the new view has settled, and the requests, which their senders repeat.
  void settle(const IndexedView& view);

 private:
  void take_newest_profiles(View& next) const;

  std::map<MemberId, LeaveReason> gone_;
  std::vector<Member> joiners_;
  std::map<MemberId, View> subgroups_;  ///< By their coordinators.
  std::map<MemberId, Member> profiles_;
};

}  // namespace covey
