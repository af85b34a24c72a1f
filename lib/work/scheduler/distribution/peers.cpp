#include "scheduler/distribution/peers.h"

#include <algorithm>
#include <utility>

#include "scheduler/distribution/stuck_survey.h"

namespace covey::scheduler {
namespace {

constexpr Duration first_pause = std::chrono::seconds(2);
constexpr int pause_doublings = 5;

}  // namespace

void Peers::update(Peer& peer, Load load) {
  if (load.runnable_steps) {
    peer.runnable_steps = std::move(*load.runnable_steps);
    std::ranges::sort(peer.runnable_steps);
    peer.handed_to = std::exchange(load.handed_to, {});
    peer.pins = std::exchange(load.pins, {});
    peer.stuck = std::exchange(load.stuck, {});
  }
  // Announcements and answers take different channels, so either may overtake the other.
  if (load.sequence >= peer.load.sequence) peer.load = std::move(load);
}

void Peers::announced(const std::string& name, Load load, TimePoint now) {
  Peer& peer = peers_[name];
  if (load.sequence >= peer.load.sequence && now >= peer.paused_until) peer.suspect = false;
  update(peer, std::move(load));
  peer.heard = now;
  peer.reachable = reachable_.contains(name);
}

void Peers::answered(const std::string& name, Load load, bool took_any) {
  const auto found = peers_.find(name);
  if (found == peers_.end()) return;
  Peer& peer = found->second;
  update(peer, std::move(load));
  peer.failures = 0;
  if (!took_any) peer.suspect = true;
}

void Peers::failed(const std::string& name, TimePoint now) {
  const auto found = peers_.find(name);
  if (found == peers_.end()) return;
  Peer& peer = found->second;
  // Offers that were under way together count as one failure.
  if (peer.suspect && peer.failures > 0) return;
  peer.suspect = true;
  if (++peer.failures > 1) {
    peer.paused_until = now + first_pause * (1 << std::min(peer.failures - 2, pause_doublings));
  }
}

void Peers::set_reachable(std::set<std::string> names) {
  reachable_ = std::move(names);
  for (auto& [name, peer] : peers_) peer.reachable = reachable_.contains(name);
}

void Peers::count(const std::string& name, const Candidate& candidate, int sign) {
  const auto found = peers_.find(name);
  if (found == peers_.end()) return;
  // The peer may have left and come back since the offer was counted.
  const auto add = [](std::int64_t& sum, int more) { sum = std::max<std::int64_t>(sum + more, 0); };
  add(found->second.offered.of(candidate.queue), sign);
  add(found->second.offered_weight, sign * candidate.weight);
}

std::string_view Peers::doubt(const Peer& peer, TimePoint now) const {
  if (!peer.reachable) return "the distribution channel does not reach it";
  if (peer.suspect)
    return peer.failures > 0 ? "it did not answer a handoff" : "it refused a handoff";
  // The peer's interval may be longer than this node's, so allow it plenty.
  if (now - peer.heard > 3 * settings_.announce_interval + std::chrono::seconds(20)) {
    return "its load announcements have stopped";
  }
  return {};
}

bool Peers::takes(const Peer& peer, const Candidate& candidate, TimePoint now) const {
  const QueueLoad& queue = peer.load.queues.of(candidate.queue);
  return peer.load.state == NodeState::active && doubt(peer, now).empty() &&
         queue.room > peer.offered.of(candidate.queue) &&
         (!queue.closed || candidate.even_if_closed) &&
         std::ranges::binary_search(peer.runnable_steps, candidate.step);
}

void Peers::survey(const Candidate& candidate, double own_run_seconds, TimePoint now,
                   std::vector<CandidateNode>& nodes) const {
  nodes.clear();
  for (const auto& [name, peer] : peers_) {
    QueuePosition there = position_in(peer.load, candidate.queue);
    there.backlog += peer.offered.of(candidate.queue);
    nodes.push_back({name, peer.load.site, takes(peer, candidate, now), there.backlog,
                     there.threads, there.run_seconds, there.node_weight + peer.offered_weight,
                     expected_wait(there, own_run_seconds)});
  }
}

bool Peers::anyone_can(const StepDefinition& step) const {
  return std::ranges::any_of(members(), [&](const Member& peer) {
    return peer.can_run(step.id) && step.mandatory_nodes.allows(peer.name, peer.load.site);
  });
}

std::vector<Member> Peers::members() const {
  std::vector<Member> members;
  members.reserve(peers_.size() + 1);
  for (const auto& [name, peer] : peers_)
    members.push_back({name, peer.load, peer.runnable_steps, peer.pins});
  return members;
}

std::vector<StuckWork> Peers::stuck() const {
  std::vector<StuckWork> all;
  for (const auto& [name, peer] : peers_) merge_stuck(all, peer.stuck);
  return all;
}

std::vector<NodeStatus> Peers::describe(TimePoint now, store::WallTime wall_time) const {
  std::vector<NodeStatus> result;
  for (const auto& [name, peer] : peers_) {
    NodeStatus& status = result.emplace_back(scheduler::describe(name, peer.load, wall_time));
    status.handed_to = peer.handed_to;
    if (status.state != NodeState::active) continue;
    status.reason = doubt(peer, now);
    if (!status.reason.empty()) status.state = NodeState::suspect;
  }
  return result;
}

}  // namespace covey::scheduler
