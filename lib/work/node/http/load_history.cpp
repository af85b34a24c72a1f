#include "http/load_history.h"

#include "http/routes.h"

namespace covey::http {

NodeLoad::NodeLoad(const NodeStatus& status) : name(status.name), completed(status.completed) {
  for (const QueueStatus& queue : status.queues) {
    waiting += queue.waiting;
    running += queue.running;
  }
}

LoadHistory::LoadHistory(const Node& node)
    : thread_([this, &node](const std::stop_token& stop) { record(node, stop); }) {}

std::vector<LoadSample> LoadHistory::latest(std::size_t count) const {
  const std::lock_guard lock(mutex_);
  return {samples_.end() - std::min(count, samples_.size()), samples_.end()};
}

void LoadHistory::record(const Node& node, const std::stop_token& stop) {
  std::condition_variable_any pause;
  while (!stop.stop_requested()) {
    LoadSample sample{wall_now(), {}};
    for (const NodeStatus& status : node.status().nodes) sample.nodes.emplace_back(status);
    std::unique_lock lock(mutex_);
    samples_.push_back(std::move(sample));
    if (samples_.size() > capacity) samples_.pop_front();
    pause.wait_for(lock, stop, std::chrono::seconds(1), [] { return false; });
  }
}

}  // namespace covey::http
