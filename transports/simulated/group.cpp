#include "simulated/group.h"

#include <fmt/core.h>

#include <algorithm>

namespace covey::sim {
namespace {

using namespace std::chrono_literals;

constexpr Duration condition_interval = 5ms;

bool agree(const std::vector<SimulatedMember*>& members) {
  if (members.empty()) return true;
  const View& view = members.front()->view();
  return view.members.size() == members.size() &&
         std::ranges::all_of(members, [&](auto* member) { return member->view().id == view.id; });
}

}  // namespace

std::string udp_stack() {
  return "UDP(bind_port=7800):PING:FD_SOCK";
}

std::string tcp_stack(std::size_t listed) {
  std::string hosts;
  for (Machine machine = 0; machine < listed; ++machine) {
    hosts += address_of(machine, 7800).to_string() + ",";
  }
  return fmt::format("TCP(bind_port=7800):TCPPING(initial_hosts={};port_range=0):FD_SOCK", hosts);
}

Group::Group(const Registry& registry, std::string_view stack, std::uint64_t seed)
    : Group(resolve_stack(stack, registry), seed) {}

Group::Group(ResolvedStack stack, std::uint64_t seed) : timeline_(seed), stack_(std::move(stack)) {
  const auto is_sequencer = [](const auto& layer) { return layer.type->rank == Rank::sequencer; };
  if (std::ranges::any_of(stack_.layers, is_sequencer)) promises_.expect_sequencer();
}

SimulatedMember& Group::start() {
  return start(machines_);
}

SimulatedMember& Group::start(Machine machine, StackIdentity identity) {
  machines_ = std::max(machines_, machine + 1);
  const auto earlier = std::ranges::count(members_, machine, &SimulatedMember::machine);
  identity.name = fmt::format("m{}{}", machine, std::string(earlier, '\''));
  return members_.emplace_back(network_, promises_, machine, stack_, std::move(identity));
}

void Group::form(std::size_t size) {
  for (std::size_t i = 0; i < size; ++i) {
    start();
    converge(30s);
  }
}

std::vector<SimulatedMember*> Group::live() {
  std::vector<SimulatedMember*> found;
  for (SimulatedMember& member : members_) {
    if (member.running() && !member.leaving()) found.push_back(&member);
  }
  return found;
}

void Group::run_for(Duration duration) {
  timeline_.run_for(duration);
  if (!promises_.broken().empty()) throw Failure(promises_.broken());
}

Duration Group::await(std::string_view what, Duration limit,
                      const std::function<bool()>& condition) {
  Duration waited{};
  for (; !condition(); waited += condition_interval) {
    if (waited >= limit) {
      throw Failure(
          fmt::format("no {} within {} s", what, std::chrono::duration<double>(limit).count()));
    }
    run_for(condition_interval);
  }
  return waited;
}

Duration Group::converge(Duration limit, const std::vector<SimulatedMember*>& members) {
  const auto expected = members.empty() ? live() : members;
  return await("common view", limit, [&] { return agree(expected); });
}

Duration Group::drain(Duration limit) {
  const auto members = live();
  const auto done = [&](const SimulatedMember* sender) {
    return sender->unsent() == 0 && std::ranges::all_of(members, [&](const auto* receiver) {
             return promises_.outstanding(sender->id(), receiver->id()) == 0;
           });
  };
  return await("complete delivery", limit, [&] { return std::ranges::all_of(members, done); });
}

void Group::exchange(Duration limit) {
  const auto members = live();
  std::vector<std::size_t> expected;
  for (SimulatedMember* sender : members) {
    expected.push_back(sender->delivered() + 2 * members.size());
    sender->multicast();
    for (const SimulatedMember* receiver : members) sender->send(receiver->id());
  }
  drain(limit);
  for (std::size_t i = 0; i < members.size(); ++i) {
    if (members[i]->delivered() >= expected[i]) continue;
    throw Failure(fmt::format("{} did not hear from every member", members[i]->self().name));
  }
}

}  // namespace covey::sim
