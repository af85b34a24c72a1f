#pragma once

#include <cstdint>
#include <string>

#include "simulated/group.h"

namespace covey::sim {

/// What applications do with roles and forks during one run. In some runs, members start as
/// observers or ineligible, and resign, change their eligibility and change their metadata. In
/// some, the stack has FORK. The choices come from dice of their own, so the other runs do not
/// depend on them.
class Roles {
 public:
  /// With `active` false, all members are plain ones.
  Roles(std::uint64_t seed, bool active);

  /// May add FORK to a stack that the sweep has chosen.
  void choose_fork(std::string& stack);
  /// Takes part in every start of a member, and makes changes from now on. Both must outlive the
  /// run.
  void begin(Group& group);
  void end_changes() { changing_ = false; }
  /// Waits until every live member's view shows each member as it is.
  static void await_profiles(Group& group, Duration limit);
  /// Waits until one member leads and all know it, or, if none can lead, until all know that.
  static void await_leader_if_any(Group& group, Duration limit);

 private:
  void alter(Machine machine, MemberSetup& setup);
  void change_some(Group& group);

  Timeline dice_;
  bool has_roles_;
  bool has_fork_;
  std::string fork_;  ///< The fork that the applications use, if not the main channel.
  bool changing_ = true;
};

}  // namespace covey::sim
