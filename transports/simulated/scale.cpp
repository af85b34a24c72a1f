#include "simulated/scale.h"

#include <algorithm>
#include <map>

namespace covey::sim {
namespace {

using namespace std::chrono_literals;

constexpr Duration settling_limit = 60s;
/// Long enough for the votes and watches that follow a view change to end.
constexpr Duration rest_after_change = 5s;
constexpr std::size_t listed_hosts = 3;

}  // namespace

ScaleTrial::ScaleTrial(const Registry& registry, const std::string& transport, std::uint64_t seed)
    : transport_(transport),
      group_(registry, transport == "UDP" ? udp_stack() : tcp_stack(listed_hosts), seed) {
  group_.allow_thousands();
}

ViewCost ScaleTrial::settle(const std::function<void()>& change) {
  std::map<const SimulatedMember*, std::size_t> views_before;
  for (const SimulatedMember* member : group_.live()) views_before[member] = member->views().size();
  change();
  ViewCost cost{group_.converge(settling_limit)};
  group_.run_for(rest_after_change);
  group_.converge({});
  for (const SimulatedMember* member : group_.live()) {
    cost.views = std::max(cost.views, member->views().size() - views_before[member]);
  }
  return cost;
}

ViewCost ScaleTrial::join(std::size_t count) {
  return settle([&] {
    for (std::size_t i = 0; i < count; ++i) group_.start();
  });
}

ViewCost ScaleTrial::crash(std::size_t count, bool killed) {
  return settle([&] {
    std::vector<SimulatedMember*> members = group_.live();
    const MemberId coordinator = members.front()->view().coordinator().id;
    auto victim = std::ranges::find(members, coordinator, &SimulatedMember::id);
    for (std::size_t i = 0; i < count; ++i) {
      if (!killed) group_.network().switch_off((*victim)->machine());
      (*victim)->kill();
      members.erase(victim);
      victim =
          members.begin() + static_cast<std::ptrdiff_t>(group_.timeline().below(members.size()));
    }
  });
}

IdleCost ScaleTrial::idle(Duration duration) {
  const std::vector<SimulatedMember*> members = group_.live();
  const auto total = [&](const SimulatedMember& member, const std::string& unit) {
    const std::string name = transport_ + "." + unit;
    return static_cast<double>(member.counter(name + "_sent") + member.counter(name + "_received"));
  };
  std::vector<Traffic> before;
  before.reserve(members.size());
  for (const auto* member : members)
    before.push_back({total(*member, "frames"), total(*member, "bytes")});
  group_.network().forget_streams();
  group_.run_for(duration);

  IdleCost cost;
  const double seconds = std::chrono::duration<double>(duration).count();
  const auto size = static_cast<double>(members.size());
  for (std::size_t i = 0; i < members.size(); ++i) {
    const SimulatedMember& member = *members[i];
    const Traffic own{(total(member, "frames") - before[i].frames) / seconds,
                      (total(member, "bytes") - before[i].bytes) / seconds};
    if (member.view().coordinator().id == member.id()) cost.coordinator = own;
    cost.average = {cost.average.frames + own.frames / size, cost.average.bytes + own.bytes / size};
    const std::size_t connections = group_.network().streams_of(member.id());
    cost.average_connections += static_cast<double>(connections) / size;
    cost.most_connections = std::max(cost.most_connections, connections);
  }
  return cost;
}

std::size_t ScaleTrial::lose(double share, Duration duration) {
  const std::vector<SimulatedMember*> members = group_.live();
  const ViewId before = members.front()->view().id;
  for (const auto* member : members) group_.network().conditions(member->machine()).loss = share;
  group_.run_for(duration);
  for (const auto* member : members) group_.network().conditions(member->machine()).loss = 0;
  std::set<MemberId> removed;
  for (const auto* member : members) {
    for (const auto& view : member->views()) {
      if (view->id <= before) continue;
      for (const Departure& departure : view->departed) removed.insert(departure.member.id);
    }
  }
  return removed.size();
}

Duration ScaleTrial::multicast() {
  const std::vector<SimulatedMember*> members = group_.live();
  std::map<const SimulatedMember*, std::size_t> delivered;
  for (const auto* member : members) delivered[member] = member->delivered();
  members.back()->multicast();
  return group_.await("multicast at every member", settling_limit, [&] {
    return std::ranges::all_of(members,
                               [&](auto* one) { return one->delivered() > delivered[one]; });
  });
}

}  // namespace covey::sim
