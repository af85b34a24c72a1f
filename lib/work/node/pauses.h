#pragma once

#include <string>
#include <vector>

#include "node/event_loop.h"
#include "node/steering.h"

namespace covey::node {

/// Pauses and resumes queues, on one node or on all. Thread-safe.
class Pauses {
 public:
  Pauses(EventLoop& loop, store::Store& store, const LogSink& log)
      : loop_(loop), store_(store), log_(log) {}

  /// See `Node::pause_queue`.
  std::vector<Steered> give(Steering& steering, Pause pause, const std::string& target);
  /// Carries the pause out on this node.
  void obey(const Pause& pause);
  /// Obeys the pauses that the store holds.
  void obey_stored();

 private:
  /// Returns whether this changed what the store holds.
  bool save(const Pause& pause);

  EventLoop& loop_;
  store::Store& store_;
  const LogSink& log_;
};

}  // namespace covey::node
