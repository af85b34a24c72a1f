#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>

namespace covey::http {

/// Counts the connections that a server has accepted and not yet closed. Safe from any thread.
class OpenConnections {
 public:
  void opened();
  void closed();
  /// Waits until no connection is open, or the time is up.
  void await_none(std::chrono::milliseconds limit);

 private:
  std::mutex mutex_;
  std::condition_variable none_;
  int count_ = 0;
};

/// Shuts down every TCP socket of this process with this local port, which wakes the thread that
/// reads or writes it. The HTTP library does not hand out the sockets that it accepts.
void hang_up_on_callers(int port);

}  // namespace covey::http
