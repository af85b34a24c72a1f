#pragma once

#include <functional>

namespace covey {

/// OpenSSL frees its state in an exit handler, while an open channel's thread still uses it.
/// Loading Covey turns that handler off. That comes too late where the host has used OpenSSL first
/// and loads Covey afterwards, as an interpreter does; there, the channels are stopped just before
/// the clean-up.
class StopBeforeCleanup {
 public:
  /// `stop` runs at most once. It may do so just after this object's end, on another thread.
  explicit StopBeforeCleanup(std::function<void()> stop);
  StopBeforeCleanup(const StopBeforeCleanup&) = delete;
  StopBeforeCleanup& operator=(const StopBeforeCleanup&) = delete;
  ~StopBeforeCleanup();
};

}  // namespace covey
