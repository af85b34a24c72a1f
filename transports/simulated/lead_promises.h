#pragma once

#include <compare>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "covey/clock.h"
#include "covey/view.h"

namespace covey::sim {

/// One multicast, as a state holds it.
struct Write {
  MemberId sender{};
  std::uint64_t number = 0;

  auto operator<=>(const Write&) const = default;
};

/// The state of a simulated application: the multicasts that it has applied.
struct WriteLog {
  MemberId founder{};
  std::vector<Write> writes;

  bool operator==(const WriteLog&) const = default;
};

/// Watches who leads and what becomes of states. Each check gives the broken promise, or nothing.
///
/// - Two members never lead at once.
/// - A write that a whole view applied under a leader is in the state that the group ends with.
/// - A state that holds such a write never gives way to an empty one that was founded apart.
///
/// The first two promises apply only while there is one group whose members know of each other.
/// They cease to apply when a member founds a group, or when one leaves or dies before all the
/// others have seen what it saw.
class LeadPromises {
 public:
  void set_owed(bool owed);
  bool owed() const { return owed_; }

  /// `until` is in the past for a member that does not lead.
  std::string on_lead(const Member& member, TimePoint until, TimePoint now);
  /// `sender_view` is null unless the sender lives, and has known a leader since it sent the write.
  void on_applied(MemberId member, const Write& write, const View* sender_view);
  std::string on_replaced(const Member& member, const WriteLog& before,
                          const WriteLog& after) const;
  std::string check_final(const WriteLog& state) const;

 private:
  struct Lead {
    std::string name;
    TimePoint until;
  };

  bool owed_ = false;
  std::map<MemberId, Lead> leads_;
  std::map<Write, std::set<MemberId>> appliers_;
  std::set<Write> acknowledged_;
  /// The writes that were acknowledged since the promises last began to apply.
  std::set<Write> guaranteed_;
};

}  // namespace covey::sim
