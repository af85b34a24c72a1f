#include "simulated/network.h"

#include <algorithm>

namespace covey::sim {
namespace {

/// How long a lost TCP segment delays a stream, and what share of such losses cause a reconnect
/// instead.
constexpr Duration stream_recovery_time = std::chrono::milliseconds(200);
constexpr double reconnects_per_loss = 0.1;

}  // namespace

Endpoint address_of(Machine machine, std::uint16_t port) {
  // 198.18.0.0/15 is set aside for testing.
  const auto number = machine + 1;
  return {{198, 18, static_cast<std::uint8_t>(number >> 8), static_cast<std::uint8_t>(number)},
          port,
          Endpoint::Family::v4};
}

void Network::partition(const std::vector<Machine>& one, const std::vector<Machine>& other) {
  for (const Machine a : one) {
    for (const Machine b : other) {
      cut(a, b);
      cut(b, a);
    }
  }
}

void Network::heal() {
  cuts_.clear();
  inbound_.clear();
  filter = {};
}

bool Network::connects(Machine one, Machine other) const {
  if (switched_off_.contains(one) || switched_off_.contains(other)) return false;
  return !cuts_.contains({one, other}) && !cuts_.contains({other, one});
}

bool Network::is_whole() const {
  return cuts_.empty() && !filter && std::ranges::all_of(inbound_, [](const auto& entry) {
           return entry.second.conditions.loss <= 0.2;
         });
}

std::size_t Network::streams_of(MemberId member) const {
  return ports_.at(member)->stream_peers.size();
}

void Network::forget_streams() {
  for (const auto& [member, port] : ports_) port->stream_peers.clear();
}

const std::shared_ptr<SimulatedDisk>& Network::disk(Machine machine) {
  auto& disk = disks_[machine];
  if (!disk)
    disk = std::make_shared<SimulatedDisk>(timeline_, "the disk of m" + std::to_string(machine));
  return disk;
}

bool Network::is_free(const Endpoint& endpoint) const {
  return !bound_.contains(endpoint) && !listeners_.contains(endpoint);
}

void Network::open(const std::shared_ptr<Port>& port) {
  ports_[port->member] = port;
  if (!port->info.bound.empty()) bound_[port->info.bound] = port;
}

void Network::close(const Port& port) {
  bound_.erase(port.info.bound);
  ports_.erase(port.member);
}

void Network::send(Port& from, const Endpoint& to, MemberId member, const Bytes& frame) {
  std::shared_ptr<Port> port;
  if (const auto bound = bound_.find(to); bound != bound_.end()) port = bound->second;
  if (to.empty() && ports_.contains(member) && ports_[member]->group == from.group)
    port = ports_[member];
  if (!port) return;
  from.info.lossy ? carry_datagram(from, port, frame) : carry_on_stream(from, port, frame);
}

void Network::multicast(Port& from, const Bytes& frame) {
  for (const auto& [member, port] : ports_) {
    if (member == from.member || port->group != from.group) continue;
    if (!from.info.lossy) {
      carry_on_stream(from, port, frame);
    } else if (conditions(port->machine).multicast) {
      carry_datagram(from, port, frame);
    }
  }
}

void Network::carry_datagram(const Port& from, const std::shared_ptr<Port>& to,
                             const Bytes& frame) {
  Inbound& inbound = inbound_[to->machine];
  const Conditions& path = inbound.conditions;
  if (cuts_.contains({from.machine, to->machine}) || frame.size() > path.largest_frame) return;
  if (timeline_.chance(path.loss) || inbound.busy_until - timeline_.now() > path.queue) return;
  const Duration delay = pass_bottleneck(inbound, frame.size()) + path.delay;
  deliver(from, to, frame, delay + timeline_.up_to(path.jitter));
  if (timeline_.chance(path.duplication)) {
    deliver(from, to, frame, delay + timeline_.up_to(100 * path.jitter));
  }
}

void Network::carry_on_stream(Port& from, const std::shared_ptr<Port>& to, const Bytes& frame) {
  Inbound& inbound = inbound_[to->machine];
  const Conditions& path = inbound.conditions;
  if (!connects(from.machine, to->machine)) return;
  if (from.stream_peers.insert(to->member).second) to->stream_peers.insert(from.member);
  Duration delay =
      pass_bottleneck(inbound, frame.size()) + path.delay + timeline_.up_to(path.jitter);
  if (timeline_.chance(path.loss)) {
    if (timeline_.chance(reconnects_per_loss)) return;
    delay += stream_recovery_time;
  }
  TimePoint& arrival = from.last_arrival[to->member];
  arrival = std::max(arrival, timeline_.now() + delay);
  deliver(from, to, frame, arrival - timeline_.now());
}

Duration Network::pass_bottleneck(Inbound& inbound, std::size_t size) {
  if (inbound.conditions.bytes_per_second == 0) return {};
  const std::chrono::duration<double> time(static_cast<double>(size) /
                                           inbound.conditions.bytes_per_second);
  inbound.busy_until =
      std::max(inbound.busy_until, timeline_.now()) + std::chrono::duration_cast<Duration>(time);
  return inbound.busy_until - timeline_.now();
}

void Network::deliver(const Port& from, const std::shared_ptr<Port>& to, const Bytes& frame,
                      Duration delay) {
  if (filter && !filter(from, *to, frame.view())) return;
  timeline_.after(delay, to->process,
                  [this, port = std::weak_ptr(to), frame, source = from.info.advertised] {
                    timeline_.note(frame.size());
                    if (const auto open = port.lock()) open->receiver->receive(frame, source);
                  });
}

}  // namespace covey::sim
