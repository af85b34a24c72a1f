#pragma once

#include "scheduler/settings.h"

namespace covey::scheduler {

/// Opens and closes the queues by their time windows, in their settings' `closed`.
class QueueWindows {
 public:
  QueueWindows(Settings& settings, Host& host) : settings_(settings), host_(host) {}

  /// Call this often, and whenever the windows have changed. Returns whether a queue's state has.
  bool update();
  /// Has the next `update` look at the windows, even within the same minute.
  void changed() { minute_ = -1; }

 private:
  Settings& settings_;
  Host& host_;
  std::int64_t minute_ = -1;  ///< Of the wall clock, at the last look.
};

}  // namespace covey::scheduler
