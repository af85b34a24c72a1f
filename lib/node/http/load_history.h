#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <stop_token>
#include <thread>

#include "covey/node.h"

namespace covey::http {

/// A node's queues, added up.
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

/// Every node's load over the last five minutes, so that a dashboard opens with a past.
/// Thread-safe.
class LoadHistory {
 public:
  explicit LoadHistory(const Node& node);

  /// Oldest first.
  std::vector<LoadSample> latest(std::size_t count) const;

  static constexpr std::size_t capacity = 300;

 private:
  void record(const Node& node, const std::stop_token& stop);

  mutable std::mutex mutex_;
  std::deque<LoadSample> samples_;
  std::jthread thread_;
};

}  // namespace covey::http
