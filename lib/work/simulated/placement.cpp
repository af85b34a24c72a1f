#include "simulated_work/placement.h"

#include <algorithm>
#include <array>
#include <stdexcept>

#include "config/text.h"

namespace covey::sim {
namespace {

/// Nodes with odd numbers are on one site, and those with even numbers on the other.
std::string site_by_number(const std::string& node) {
  return (node.back() - '0') % 2 == 1 ? "lon" : "nyc";
}

constexpr std::array pin_choices{"n1", "n2", "n1,n2", "n2,n3,n9", "site:lon", "site:nyc,n1"};

/// Throws, names nodes that may not have the work, and otherwise likes to move it.
class ErraticPolicy final : public DistributionPolicy {
 public:
  explicit ErraticPolicy(Timeline& time) : time_(time) {}

  PeerChoice choose_peer(const Placement& placement) override {
    if (time_.chance(0.05)) throw std::runtime_error("the policy is confused");
    if (time_.chance(0.05)) return {PeerChoice::Kind::move, "nobody"};
    const std::string peer(placement.peers[time_.below(placement.peers.size())].name);
    return {
        time_.chance(0.5) ? PeerChoice::Kind::move : static_cast<PeerChoice::Kind>(time_.below(4)),
        peer};
  }

 private:
  Timeline& time_;
};

}  // namespace

WorkPlacement::WorkPlacement(Cluster& cluster) : cluster_(cluster) {
  Timeline& time = cluster.time;
  if (time.chance(0.25)) cluster.settings.policy = std::make_shared<ErraticPolicy>(time);
  for (scheduler::QueueSettings& queue : cluster.settings.queues) {
    queue.rescheduling = time.chance(0.8);
    if (time.chance(0.2)) queue.reschedule_interval = time.up_to(std::chrono::seconds(5));
    if (time.chance(0.2)) queue.first_cycle_steps = 1;
    queue.steals_threads = time.chance(0.3);
  }
  if (cluster.settings.threads > 1 && time.chance(0.3))
    cluster.settings.queues.of(3).min_threads = 1;
  if (time.chance(0.5)) return;

  cluster.site_of = site_by_number;
  const auto any_pin = [&] { return pin_choices.at(time.below(pin_choices.size())); };
  for (auto& [name, step] : cluster.catalog.steps) {
    if (time.chance(0.4)) mandatory_[name] = config::split(any_pin(), ",");
    if (time.chance(0.2)) step.preferred_nodes = runtime::NodeSet(any_pin());
    pin(step);
  }
  for (auto& [name, process] : cluster.catalog) {
    for (process::StepDefinition& step : process.steps) {
      if (time.chance(0.2)) step.preferred_nodes = runtime::NodeSet(any_pin());
      pin(step);
    }
  }
}

void WorkPlacement::pin(process::StepDefinition& step) const {
  if (mandatory_.contains(step.name))
    step.mandatory_nodes = runtime::NodeSet(config::join(mandatory_.at(step.name)));
}

bool WorkPlacement::allows(const std::string& step, const std::string& node) const {
  const auto entries = mandatory_.find(step);
  return entries == mandatory_.end() || std::ranges::count(entries->second, node) > 0 ||
         std::ranges::count(entries->second, "site:" + site_by_number(node)) > 0;
}

void WorkPlacement::revive_pins() {
  for (const auto& pinned : mandatory_) {
    const std::string& step = pinned.first;
    const auto serves = [&](const Node& node) {
      return node.process->alive && allows(step, node.name());
    };
    if (std::ranges::none_of(cluster_.nodes(), serves))
      cluster_.add(allows(step, "n1") ? "n1" : "n2");
  }
}

}  // namespace covey::sim
