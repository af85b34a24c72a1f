#include "simulated_work/faults.h"

#include <fmt/core.h>

#include <utility>

namespace covey::sim {
namespace {

using namespace std::chrono_literals;

/// Several leases, so that some faults end before a lease does and others long after.
constexpr Duration longest_fault = 3s;
/// How long the channels take to notice a silent member, and to merge with one that is back.
constexpr Duration longest_detection = 1500ms;
constexpr Duration longest_merge = 300ms;

enum class Kind {
  kill,
  drain,
  freeze,
  cut_off,
  throttle,
  closed_queue,
  shortage,
  slow,
  broker,
  store_cut,
  store_outage
};

}  // namespace

WorkFaults::WorkFaults(Cluster& cluster) : cluster_(cluster), time_(cluster.time) {
  cluster.database.refusals = time_.chance(0.4) ? 0.02 : 0;
  cluster.database.lost_replies = time_.chance(0.4) ? 0.03 : 0;
  if (time_.chance(0.3)) cluster.loses = [this](auto&, auto&, auto&) { return time_.chance(0.05); };
}

void WorkFaults::heal() {
  cluster_.database.refusals = cluster_.database.lost_replies = 0;
  cluster_.loses = nullptr;
}

void WorkFaults::inject() {
  const std::vector<Node*> nodes = cluster_.joined();
  if (nodes.empty()) return;
  Node& node = *nodes[time_.below(nodes.size())];
  if (affected_.contains(&node)) return;
  const Kind last = cluster_.settings.store_outlives_node ? Kind::store_outage : Kind::broker;
  switch (static_cast<Kind>(time_.below(static_cast<std::size_t>(last) + 1))) {
    case Kind::kill:
      return kill(node);
    case Kind::drain:
      time_.note(node.name() + " drains");
      ++active_;
      draining_.push_back(&node);
      return node.scheduler.drain();
    case Kind::freeze:
      return freeze(node);
    case Kind::cut_off:
      return cut_off(node);
    case Kind::throttle:
      node.scheduler.set_throttled("simulated");
      return later(&node, "is throttled", [&node] { node.scheduler.set_throttled({}); });
    case Kind::closed_queue:
      return close_queue(node);
    case Kind::shortage:
      node.short_of_descriptors = true;
      return later(&node, "is out of descriptors", [&node] { node.short_of_descriptors = false; });
    case Kind::slow:
      node.slowness = 10;
      return later(&node, "is slow", [&node] { node.slowness = 1; });
    case Kind::broker:
      return upset_broker();
    case Kind::store_cut:
      node.store_reachable = false;
      return later(&node, "cannot reach the store", [&node] { node.store_reachable = true; });
    case Kind::store_outage:
      if (!std::exchange(cluster_.store_up, false)) return;
      return later(nullptr, "is away", [this] { cluster_.store_up = true; });
  }
}

void WorkFaults::later(Node* node, const std::string& what, runtime::Action undo) {
  const std::string fault =
      fmt::format("{} {}", node != nullptr ? node->name() : "the store", what);
  time_.note(fault);
  ++active_;
  affected_.insert(node);
  time_.after(time_.up_to(longest_fault), nullptr, [this, node, fault, undo = std::move(undo)] {
    time_.note("no longer true: " + fault);
    --active_;
    affected_.erase(node);
    undo();
  });
}

void WorkFaults::upset_broker() {
  if (time_.chance(0.6)) {
    time_.note("the broker's queue is purged");
    cluster_.broker->purge();
  }
  if (time_.chance(0.5) || !cluster_.broker->up()) return;
  time_.note("the broker is away");
  cluster_.broker->set_up(false);
  ++active_;
  time_.after(time_.up_to(longest_fault), nullptr, [this] {
    time_.note("the broker is back");
    cluster_.broker->set_up(true);
    --active_;
  });
}

/// A run is shorter than a window's minute, so the windows are changed rather than waited for.
void WorkFaults::close_queue(Node& node) {
  const int queue = 3 + static_cast<int>(time_.below(2));
  ClosedQueue& closed = closed_queues.emplace_back(ClosedQueue{&node, queue, time_.now()});
  const scheduler::Settings open = node.scheduler.settings();
  scheduler::Settings settings = open;
  settings.queues.of(queue).windows =
      throttling::WindowSettings{.refuse = "Mon-Sun", .zone = "UTC"};
  node.scheduler.retune(settings);
  later(&node, fmt::format("has queue {} closed", queue), [this, &node, &closed, open] {
    closed.until = time_.now();
    node.scheduler.retune(open);
  });
}

void WorkFaults::kill(Node& node) {
  if (std::ranges::count(draining_, &node) > 0) return;
  cluster_.kill(node);
  killed.insert(&node);
  // A node that stays away shows whether the others take its work over.
  const bool returns = time_.chance(0.7);
  later(&node, "is dead", [this, returns, name = node.name()] {
    cluster_.add(returns ? name : fmt::format("n{}", cluster_.nodes().size() + 1));
  });
}

void WorkFaults::freeze(Node& node) {
  node.process->paused = true;
  node.freezes_calls = time_.chance(0.5);
  time_.after(time_.up_to(longest_detection), nullptr, [this, &node] {
    if (node.process->paused) cluster_.disconnect(node);
  });
  later(&node, "is frozen", [this, &node] {
    time_.resume(node.process);
    rejoin(node);
  });
}

void WorkFaults::cut_off(Node& node) {
  cluster_.disconnect(node);
  node.post(time_.up_to(longest_detection), [this, &node] {
    if (!cluster_.connected(node)) node.install_view({&node});
  });
  later(&node, "is cut off from the others", [this, &node] { rejoin(node); });
}

void WorkFaults::rejoin(Node& node) {
  ++active_;
  affected_.insert(&node);
  time_.after(time_.up_to(longest_merge), nullptr, [this, &node] {
    --active_;
    affected_.erase(&node);
    if (node.joined() && !cluster_.connected(node)) cluster_.connect(node, time_.chance(0.3));
  });
}

void WorkFaults::replace_drained() {
  std::erase_if(draining_, [this](const Node* node) {
    if (node->process->alive) return false;
    if (cluster_.find(node->name()) == node) cluster_.add(node->name());
    --active_;
    return true;
  });
}

}  // namespace covey::sim
