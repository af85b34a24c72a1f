#include "node/tuner.h"

#include <fmt/core.h>

#include <algorithm>

namespace covey::node {

void Tuner::start_throttles(const Extensions& extensions) {
  const std::lock_guard lock(mutex_);
  if (stopped_) return;
  const auto listener = [this](std::optional<std::string> refusal) {
    loop_.post([refusal](EventLoop::Scheduler& scheduler) { scheduler.set_throttled(refusal); });
  };
  checker_.emplace(throttling_, extensions, log_, listener, [this] { return snapshot(); });
}

void Tuner::set_deployed(const Extensions& deployed) {
  // This waits for a throttle's answer, so it must not hold the lock that the status needs.
  if (checker_) checker_->set_deployed(deployed);
}

NodeSnapshot Tuner::snapshot() const {
  const ClusterStatus cluster =
      loop_.with_scheduler([](EventLoop::Scheduler& scheduler) { return scheduler.status(); });
  NodeSnapshot node{.status = *std::ranges::find(cluster.nodes, cluster.node, &NodeStatus::name),
                    .settings = shown()};
  for (const QueueStatus& queue : node.status.queues) {
    node.running += queue.running;
    // A closed queue's backlog must not make a throttle stop the queues that are open.
    if (queue.closed.empty()) node.waiting += queue.waiting;
  }
  return node;
}

void Tuner::stop_throttles() {
  const std::lock_guard lock(mutex_);
  stopped_ = true;
  checker_.reset();
}

std::vector<std::string> Tuner::faults() const {
  const std::lock_guard lock(mutex_);
  return checker_ ? checker_->faults() : std::vector<std::string>();
}

std::string Tuner::fault_of(const std::string& throttle) const {
  const std::lock_guard lock(mutex_);
  return checker_ ? checker_->fault_of(throttle) : "";
}

std::map<std::string, std::string> Tuner::shown() const {
  const std::lock_guard lock(shown_mutex_);
  return shown_;
}

std::map<std::string, std::string> Tuner::changeable() const {
  std::map<std::string, std::string> settings = shown();
  std::erase_if(settings, [](const auto& entry) { return !LiveSettings::can_change(entry.first); });
  return settings;
}

void Tuner::show_settings() {
  const std::lock_guard lock(shown_mutex_);
  shown_ = live_.shown();
}

void Tuner::change(const std::map<std::string, std::string>& changes) {
  const std::lock_guard lock(mutex_);
  const LiveSettings::Tuning tuning = live_.change(changes, *loop_.catalog());
  show_settings();
  loop_.with_scheduler(
      [&](EventLoop::Scheduler& scheduler) { scheduler.retune(tuning.scheduler); });
  if (tuning.throttling) {
    throttling_ = *tuning.throttling;
    if (checker_) checker_->reconfigure(throttling_);
  }
  for (const auto& [key, value] : changes) {
    log_(LogLevel::info, fmt::format("{} is now {}", key, value));
  }
}

std::vector<std::string> Tuner::reload(const config::Settings& keys, process::Catalog catalog) {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> unheeded = live_.reload(keys, catalog);
  show_settings();
  loop_.with_scheduler(
      [&](EventLoop::Scheduler& scheduler) { scheduler.definitions().reload(std::move(catalog)); });
  return unheeded;
}

}  // namespace covey::node
