#pragma once

#include <string>
#include <vector>

#include "simulated/group.h"

namespace covey::sim {

/// What people do to a group during one run, beside the faults: they start members that differ from
/// those that are there.
class Changes {
 public:
  enum class Kind {
    none,
    empty_starts,  ///< Members keep a state. Newcomers start empty, and some are join-only.
    other_stacks,  ///< Some newcomers have a layer that the group lacks, or lack one that it has.
    rollout,       ///< Members are at two neighbouring stages of turning on a layer.
    previous_release,  ///< Some members are of the previous release.
    full_group,        ///< The limit on members leaves no room for all the newcomers.
  };

  /// Chooses the kind. It may add to `stack`, which the group must then be made with.
  static Kind choose(Timeline& dice, std::size_t members, std::string& stack);
  static const char* describe(Kind kind);

  Changes(Group& group, Kind kind, const std::string& stack);

  void start_founder(Machine machine);
  void start_newcomer(Machine machine);
  /// Throws `Failure` if a member gave up without a cause that this kind of change gives.
  void check_failures() const;

 private:
  MemberSetup with_stack(const std::string& stack, int stack_kind) const;

  Group& group_;
  Kind kind_;
  std::vector<MemberSetup> variants_;  ///< The setups other than the group's own.
};

}  // namespace covey::sim
