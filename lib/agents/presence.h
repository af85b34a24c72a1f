#pragma once

#include <atomic>
#include <optional>
#include <thread>

#include "agents/bell.h"
#include "agents/tables.h"

namespace covey::agents {

/// The lease on which all of one node's locks and claims depend, so that one renewal serves any
/// number of agents. It also frees the locks of nodes whose lease has expired. Thread-safe.
class Presence {
 public:
  /// Renews on a thread of its own, which no slow query or job can hold up.
  Presence(Tables& tables, Duration lease, LogSink log);
  ~Presence() { end(); }
  Presence(const Presence&) = delete;
  Presence& operator=(const Presence&) = delete;

  /// Gives the lease up. One call at a time.
  void end();
  /// Without it, a lock or claim would be taken away again at once.
  bool held() const { return held_; }

 private:
  void tick();
  void renew();
  void reap();

  Tables& tables_;
  const LogSink log_;
  const Duration length_;
  store::LeaseWatch watch_;
  std::optional<store::Fence> fence_;
  std::atomic<bool> held_ = false;
  std::atomic<bool> ending_ = false;
  Bell bell_;
  std::thread thread_;
};

}  // namespace covey::agents
