#include "simulated/group.h"

#include <fmt/core.h>

#include <algorithm>

#include "stack/wire_layers.h"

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

Group::Group(ResolvedStack stack, std::uint64_t seed) : timeline_(seed), setup_{std::move(stack)} {
  if (setup_.stack.find(Rank::sequencer) != nullptr) {
    has_flush(setup_.stack) ? promises_.synchrony().expect_total_order()
                            : promises_.expect_sequencer();
  }
  promises_.is_calm = [this] { return is_calm(); };
}

SimulatedMember& Group::start() {
  return start(machines_);
}

SimulatedMember& Group::start(Machine machine, StackIdentity identity) {
  return start(machine, setup_, std::move(identity));
}

SimulatedMember& Group::start(Machine machine, MemberSetup setup, StackIdentity identity) {
  if (alter_setup) alter_setup(machine, setup);
  machines_ = std::max(machines_, machine + 1);
  const auto earlier = std::ranges::count(members_, machine, &SimulatedMember::machine);
  identity.name = fmt::format("m{}{}", machine, std::string(earlier, '\''));
  return members_.emplace_back(network_, promises_, machine, std::move(setup), std::move(identity));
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
  if (!promises_.lead().owed()) renew_lead_promises();
}

bool Group::is_calm() {
  const auto members = live();
  return network_.is_whole() && agree(members) && std::ranges::none_of(members, [](auto* member) {
           return member->paused() || (member->state() != nullptr && !member->state()->current());
         });
}

/// One second without faults is enough for the members to agree on their electorate.
void Group::renew_lead_promises() {
  const auto members = live();
  if (members.empty() || setup_.connect.quorum != 0 || !is_calm() ||
      !promises_.all_vote_in(members.front()->view()) ||
      !members.front()->leader_status().confirmed) {
    return calm_since_.reset();
  }
  const ViewId view = members.front()->view().id;
  if (!calm_since_ || calm_since_->first != view) calm_since_.emplace(view, timeline_.now());
  if (timeline_.now() - calm_since_->second < 1s) return;
  timeline_.note("the group is calm");
  promises_.lead().set_owed(true);
  calm_since_.reset();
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
  return await("common view", limit, [&] { return agree(members.empty() ? live() : members); });
}

Duration Group::drain(Duration limit) {
  const auto members = live();
  const auto done = [&](const SimulatedMember* sender) {
    return (sender->unsent() == 0 || !sender->may_form_group()) &&
           std::ranges::all_of(members, [&](const auto* receiver) {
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
    await(fmt::format("message from every member at {}", members[i]->self().name), limit,
          [&] { return members[i]->delivered() >= expected[i]; });
  }
}

SimulatedMember& Group::await_leader(Duration limit) {
  SimulatedMember* leader = nullptr;
  await("leader that all know", limit, [&] {
    const auto members = live();
    if (std::ranges::count_if(members, &SimulatedMember::leading) != 1) return false;
    leader = *std::ranges::find_if(members, &SimulatedMember::leading);
    return std::ranges::all_of(members, [&](auto* one) {
      return one->leader_status().leader == leader->id() ||
             !has_feature(one->self(), Feature::votes);
    });
  });
  return *leader;
}

void Group::await_equal_states(Duration limit) {
  auto keepers = live();
  std::erase_if(keepers, [](const SimulatedMember* member) { return member->state() == nullptr; });
  if (keepers.empty()) return;
  const StateKeeper& first = *keepers.front()->state();
  for (const SimulatedMember* member : keepers) {
    await(
        fmt::format("equal states at {} and {}", keepers.front()->self().name, member->self().name),
        limit, [&] { return member->state()->current() && member->state()->log() == first.log(); });
  }
  const std::string broken = promises_.lead().check_final(first.log());
  if (!broken.empty()) throw Failure(broken);
}

}  // namespace covey::sim
