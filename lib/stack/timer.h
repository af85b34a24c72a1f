#pragma once

#include <functional>
#include <utility>

#include "covey/protocol.h"

namespace covey {

/// Runs one action after a delay. At most one run is pending at a time.
class Timer {
 public:
  Timer(Environment& environment, std::function<void()> action)
      : environment_(environment), action_(std::move(action)) {}
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer() { stop(); }

  bool running() const { return id_ != TimerId{}; }

  /// Starts the timer. A run that is already pending is cancelled.
  void start(Duration delay) {
    stop();
    due_ = environment_.now() + delay;
    id_ = environment_.start_timer(delay, [this] {
      id_ = {};
      action_();
    });
  }

  /// Starts the timer, unless a run is already due sooner.
  void start_within(Duration delay) {
    if (!running() || environment_.now() + delay < due_) start(delay);
  }

  void stop() {
    if (running()) environment_.cancel_timer(std::exchange(id_, {}));
  }

 private:
  Environment& environment_;
  std::function<void()> action_;
  TimerId id_{};
  TimePoint due_;
};

}  // namespace covey
