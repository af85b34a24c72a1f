#pragma once

#include <functional>
#include <optional>
#include <string>

#include "stack/signals.h"
#include "stack/stack_environment.h"
#include "stack/timer.h"

namespace covey {

/// Looks for a group until it is stopped, and founds one if there is none.
///
/// A search may reach every member, and so costs much when many search or the group is large. Such
/// a joiner asks only the best contact that it has, for as long as that one answers.
class Joiner {
 public:
  struct Actions {
    std::function<void(const Contact&)> ask_to_join;
    std::function<void()> found_group;
    /// Called when there is a group, but this member's stack does not fit it.
    std::function<void(const std::string& cause)> give_up;
  };

  Joiner(StackEnvironment& environment, const Attributes& gms, Actions actions);

  void start(bool join_only);
  void stop() { timer_.stop(); }
  void on_found(const Found& found, bool compatible);
  void on_searching(const Searching& search);
  void on_mismatch(const Mismatch& mismatch);

 private:
  void next_round();
  /// False if the search is over.
  bool next_attempt();
  void note_contact(const Found& found);

  StackEnvironment& environment_;
  Actions actions_;
  std::int64_t max_attempts_;
  std::int64_t rounds_per_attempt_;
  Duration round_time_;
  std::int64_t round_ = 0;
  std::int64_t attempts_ = 0;
  /// This attempt has heard of a group, or of a joiner that will found one.
  bool worth_waiting_ = false;
  bool asked_this_round_ = false;
  int requests_ = 0;
  bool join_only_ = false;
  std::size_t heard_this_round_ = 0;
  bool crowded_ = false;
  /// A member of the largest group that was heard, or else the joiner that would found one.
  std::optional<Found> contact_;
  int rounds_without_contact_ = 0;
  TimePoint started_;
  /// Why this member cannot join a group that it has heard of; empty if there is no such group.
  std::string mismatch_;
  Timer timer_{environment_, [this] { next_round(); }};
};

}  // namespace covey
