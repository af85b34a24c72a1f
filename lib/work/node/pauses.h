#pragma once

#include <string>
#include <vector>

#include "node/event_loop.h"
#include "node/steering.h"

namespace covey::node {

/// When a pause that begins now is to end. Throws `ConfigError` for a time that is out of range.
store::WallTime pause_end(std::optional<Duration> time);

/// Pauses and resumes queues, on one node or on all. Thread-safe.
class Pauses {
 public:
  Pauses(EventLoop& loop, store::Store& store, const LogSink& log)
      : loop_(loop), store_(store), log_(log) {}

  /// See `Node::pause_queue`.
  std::vector<Steered> give(Steering& steering, Pause pause, const std::string& target);
  /// Carries the pause out on this node.
  void obey(const Pause& pause);
  /// Obeys the pauses for all nodes that the store holds.
  void obey_stored();

 private:
  /// Ends the queue's pause on a node that is not running. Returns whether there was one.
  bool forget_absent(int queue, const std::string& node);
  /// Returns whether this changed what the store holds.
  bool save(const Pause& pause);

  EventLoop& loop_;
  store::Store& store_;
  const LogSink& log_;
};

}  // namespace covey::node
