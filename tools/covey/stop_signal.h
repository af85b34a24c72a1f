#pragma once

#include "covey/clock.h"

namespace covey::tool {

/// While one exists, SIGTERM and SIGINT ask the command to stop instead of ending the process; a
/// second SIGINT ends it. Child processes inherit nothing of this. Thread-safe; one at a time.
class StopSignal {
 public:
  StopSignal();
  ~StopSignal();
  StopSignal(const StopSignal&) = delete;
  StopSignal& operator=(const StopSignal&) = delete;

  /// Asks to stop, as a signal would.
  void request();
  bool requested() const { return wait_for({}); }
  void wait() const;
  /// Waits for a request to stop. Returns false if the time ran out first.
  bool wait_for(Duration timeout) const;
  /// Returns a descriptor for `poll`, which becomes readable once a stop is requested. Do not read
  /// from it.
  int descriptor() const { return descriptor_; }

 private:
  int descriptor_;
};

}  // namespace covey::tool
