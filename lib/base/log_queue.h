#pragma once

#include <memory>
#include <string_view>

#include "covey/clock.h"
#include "covey/log.h"

namespace covey {

/// Passes lines to a sink on another thread, so that a sink which blocks holds up nobody. The
/// thread exists only while there are lines. Past 4 MiB of waiting text, lines are dropped, and the
/// sink is told how many. Thread-safe; copies share one queue.
class LogQueue {
 public:
  explicit LogQueue(LogSink sink);

  void write(LogLevel level, std::string_view text) const noexcept;
  /// Waits until the sink has had every line, but no longer than the limit. False if it has not.
  bool flush(Duration limit) const;
  /// Flushes for up to a second, drops the rest, and returns once the sink is no longer running.
  void close() const;

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
};

}  // namespace covey
