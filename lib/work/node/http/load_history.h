#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <stop_token>
#include <thread>

#include "covey/node.h"

namespace covey::http {

/// A node's load, summed over its queues.
struct NodeLoad {
  explicit NodeLoad(const NodeStatus& status);

  std::string name;
  std::int64_t waiting = 0;
  std::int64_t running = 0;
  std::int64_t completed = 0;
};

struct LoadSample {
  WallTime time;
  std::vector<NodeLoad> nodes;
};

/// Records every node's load once a second and keeps five minutes of it, so that a dashboard can
/// draw its chart as soon as it opens. Thread-safe.
class LoadHistory {
 public:
  explicit LoadHistory(const Node& node);

  /// Returns up to `count` of the latest samples, oldest first.
  std::vector<LoadSample> latest(std::size_t count) const;

  static constexpr std::size_t capacity = 300;

 private:
  void record(const Node& node, const std::stop_token& stop);

  mutable std::mutex mutex_;
  std::deque<LoadSample> samples_;
  std::jthread thread_;
};

}  // namespace covey::http
