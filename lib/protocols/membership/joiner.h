#pragma once

#include <functional>

#include "protocols/signals.h"
#include "stack/timer.h"

namespace covey {

/// Looks for a group until it is stopped, and founds one if there is none.
class Joiner {
 public:
  struct Actions {
    std::function<void(const Contact&)> ask_to_join;
    std::function<void()> found_group;
  };

  Joiner(Environment& environment, const Attributes& gms, Actions actions);

  void start();
  void stop() { timer_.stop(); }
  void on_found(const Found& found);

 private:
  void next_round();

  Environment& environment_;
  Actions actions_;
  std::int64_t max_attempts_;
  std::int64_t rounds_per_attempt_;
  Duration round_time_;
  std::int64_t round_ = 0;
  std::int64_t attempts_ = 0;
  bool worth_waiting_ = false;  ///< This attempt heard of a group, or of one who will found it.
  bool asked_this_round_ = false;
  int requests_ = 0;
  Timer timer_{environment_, [this] { next_round(); }};
};

}  // namespace covey
