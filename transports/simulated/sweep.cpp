#include "simulated/sweep.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "simulated/changes.h"
#include "simulated/faults.h"
#include "simulated/roles.h"
#include "simulated/stand_ins.h"
#include "stack/signals.h"
#include "stack/wire_layers.h"

namespace covey::sim {
namespace {

using namespace std::chrono_literals;

/// Covers the longest pause that a member which keeps failing must wait.
constexpr Duration recovery_limit = 60s;

std::size_t choose_size(Timeline& dice) {
  return dice.chance(0.03) ? 9 + dice.below(12) : 2 + dice.below(6);
}

std::string choose_stack(Timeline& dice, std::size_t members) {
  const auto maybe = [&](double share, const std::string& text) {
    return dice.chance(share) ? text : std::string();
  };
  std::string stack = tcp_stack(members + max_added_machines);
  stack.resize(stack.rfind(':'));
  if (dice.chance(0.6)) {
    const char* port = dice.chance(0.5) ? "7800" : "0";
    const int mtu = std::array{576, 1280, 1400, 9000}[dice.below(4)];
    stack = fmt::format("UDP(bind_port={};mtu={}):PING", port, mtu);
  }
  stack += maybe(0.7, ":FD_SOCK");
  stack += maybe(0.3, ":NAKACK(max_credits=20K):UNICAST(max_credits=5K)");
  stack += maybe(0.2, ":GMS(view_bundling=false)");
  stack += maybe(0.2, ":FRAG(frag_size=1000)");
  return stack;
}

void send_some(Group& group) {
  Timeline& dice = group.timeline();
  const auto members = group.live();
  if (members.empty()) return;
  SimulatedMember& sender = *members[dice.below(members.size())];
  // The promises on messages are those of the group's own stack.
  if (sender.stack_kind() != 0) return;
  const MemberId to = dice.chance(0.6) ? everyone : members[dice.below(members.size())]->id();
  const std::size_t size = dice.chance(0.05) ? dice.below(20'000) : dice.below(300);
  sender.send(to, size, dice.chance(0.1) ? 1 + dice.below(8) : 1);
  // Runs of datagrams come only with a flood.
  if (dice.chance(0.002)) sender.send(to, 30'000, 12);
}

void run_under_traffic(Group& group, Duration duration) {
  const Duration step = std::max<Duration>(duration / 6, 1ms);
  for (Duration passed{}; passed < duration; passed += step) {
    send_some(group);
    group.run_for(step);
  }
}

/// Many faults follow each other closely, to land in the middle of a join, change or merge.
Duration choose_gap(Timeline& dice) {
  return dice.up_to(std::array<Duration, 5>{2ms, 50ms, 1s, 5s, 7s}[dice.below(5)]);
}

std::size_t count_views(Group& group) {
  std::size_t count = 0;
  for (const SimulatedMember& member : group.members()) count += member.views().size();
  return count;
}

/// Runs until just after some member's next view, when the others may not have it yet, the votes
/// are being collected, and a state is being handed over.
void run_to_next_view(Group& group) {
  const std::size_t before = count_views(group);
  send_some(group);
  const TimePoint limit = group.timeline().now() + 6s;
  while (count_views(group) == before && group.timeline().now() < limit) {
    if (group.timeline().chance(0.002)) send_some(group);
    group.run_for(500us);
  }
  group.run_for(group.timeline().up_to(group.timeline().chance(0.7) ? 300us : 5ms));
}

/// The views that GMS has made, which FLUSH may still hold back.
std::uint64_t sum_latest_views(Group& group) {
  std::uint64_t sum = 0;
  for (const SimulatedMember& member : group.members()) sum += member.leader_status().view.number;
  return sum;
}

/// Runs to some step of the next flush, with multicasts under way when it begins, and with more
/// that wait for the view.
void run_into_flush(Group& group) {
  Timeline& dice = group.timeline();
  const std::uint64_t before = sum_latest_views(group);
  const TimePoint start = dice.now();
  while (sum_latest_views(group) == before && dice.now() < start + 6s) {
    if (dice.chance(dice.now() < start + 30ms ? 0.3 : 0.004)) send_some(group);
    group.run_for(500us);
  }
  const std::size_t views = count_views(group);
  const bool to_first_install = dice.chance(0.3);
  for (std::size_t steps = to_first_install ? 4000 : dice.below(12);
       steps > 0 && count_views(group) == views; --steps) {
    if (steps % 1000 == 0 || steps < 20) send_some(group);
    group.run_for(to_first_install ? 25us : 50us);
  }
  for (std::size_t left = dice.below(6); left > 0; --left) send_some(group);
  group.run_for(dice.up_to(20us));
}

/// Cuts one flush short after another, so that members come to be ready for several views, of which
/// others have installed some. States may stay in dispute through all of these views.
void interrupt_flushes(Group& group, Faults& faults) {
  Timeline& dice = group.timeline();
  const bool stalls_contests = group.setup().keeps_state && dice.chance(0.5);
  const Machine without_unicasts = dice.below(group.machines());
  for (std::size_t left = 4 + dice.below(12); left > 0; --left) {
    dice.chance(0.15) ? faults.strike() : faults.regroup();
    if (stalls_contests && dice.chance(0.9)) faults.lose_unicasts(without_unicasts);
    run_into_flush(group);
  }
}

/// While one member is a view behind, another may multicast and die, so that the rest must still
/// have what it sent. The next fault comes before or after the delayed sender's return.
void delay_past_plan(Group& group, Faults& faults) {
  Timeline& dice = group.timeline();
  faults.delay_past_plan();
  run_to_next_view(group);
  if (const auto members = group.live(); members.size() > 3 && dice.chance(0.4)) {
    SimulatedMember& sender = *members[dice.below(members.size())];
    sender.multicast(1000, 10);
    group.run_for(dice.up_to(2s));
    sender.kill();
  }
  run_under_traffic(group, dice.up_to(8s));
}

/// A member that stops consuming gets one window of a sender's multicasts, and no more in the next
/// view. This is tried where the window is small, and FLUSH counts the application's own bytes.
void check_window(Group& group) {
  constexpr std::size_t size = 1000;
  const ResolvedStack& stack = group.setup().stack;
  const std::size_t room = stack.find(Rank::nakack)->attributes.size("max_credits") / size + 1;
  const auto members = group.live();
  if (members.size() < 2 || room > 100 || stack.find(Rank::compress) != nullptr ||
      stack.find(Rank::fork) != nullptr) {
    return;
  }
  SimulatedMember& sender = *members.front();
  SimulatedMember& stalled = *members.back();
  const std::size_t before = stalled.delivered();
  stalled.stall(true);
  sender.multicast(size, 3 * room);
  group.run_for(100ms);
  Profile profile = sender.profile();
  profile.metadata["window"] = "full";
  sender.set_profile(profile);
  group.run_for(1s);
  if (stalled.delivered() - before > room) {
    throw Failure(
        fmt::format("{} got more than a window while it consumed nothing", stalled.self().name));
  }
  stalled.stall(false);
}

/// A member that multicasts and leaves a healthy group at once gives up nothing.
void check_last_multicasts(Group& group, Duration limit) {
  const auto members = group.live();
  if (members.size() < 2) return;
  SimulatedMember& leaver = *members[group.timeline().below(members.size())];
  leaver.multicast(100, 3);
  leaver.leave();
  group.await("end of a leave", limit, [&] { return !leaver.running(); });
  if (leaver.undelivered_bytes() > 0) {
    throw Failure(fmt::format("{} gave up multicasts in a healthy group", leaver.self().name));
  }
  group.converge(limit);
}

/// The deadlines suit the default timing. A recovery may wait out each written time several times.
Duration slack_for(const ResolvedStack& stack) {
  constexpr std::array timing_ranks{Rank::fault,          Rank::merge, Rank::fd_all,
                                    Rank::verify_suspect, Rank::gms,   Rank::sequencer};
  Duration written{};
  for (const auto& [type, attributes] : stack.layers) {
    if (std::ranges::count(timing_ranks, type->rank) == 0) continue;
    for (const Attribute& row : type->attributes) {
      if (row.type == AttributeType::duration && attributes.written(row.name))
        written += attributes.duration(row.name);
    }
  }
  return 10 * written;
}

/// A join-only member that has no group to join, or only one of observers, would wait for ever.
void end_hopeless_joiners(Group& group) {
  const auto members = group.live();
  const auto admits = [](auto* one) { return one->may_form_group() && !one->profile().observer; };
  if (std::ranges::any_of(members, admits)) return;
  for (SimulatedMember* member : members) {
    if (!member->may_form_group()) member->kill();
  }
}

/// A group can lose its majority for good only if members died without the others getting proof of
/// it.
void demand_leader(Group& group, Duration limit) {
  const auto members = group.live();
  if (members.empty() || !has_feature(members.front()->view().coordinator(), Feature::votes))
    return;
  group.run_for(1s);
  if (members.size() < group.members().size()) {
    for (SimulatedMember* member : members) member->signal(builtin_signal(DeclareMissingDead{}));
  }
  Roles::await_leader_if_any(group, limit);
}

/// Members that leave a healthy group do not count against its majority, however many go at once.
void thin_out(Group& group, Duration limit) {
  const auto members = group.live();
  if (members.empty() || !has_feature(members.front()->view(), Feature::votes)) return;
  const SimulatedMember* last = members[group.timeline().below(members.size())];
  for (SimulatedMember* member : members) {
    if (member != last) member->leave();
  }
  group.converge(limit);
  Roles::await_leader_if_any(group, limit);
}

void run_faults(Group& group, Changes& changes, Roles& roles, std::size_t members, Duration slack) {
  Timeline& dice = group.timeline();
  for (std::size_t i = 0; i < members; ++i) {
    changes.start_founder(i);
    if (dice.chance(0.3)) group.run_for(dice.up_to(600ms));
  }
  // A broken link is bridged only by a third member, and observers may be removed.
  const std::size_t observers = std::ranges::count_if(
      group.members(), [](const SimulatedMember& member) { return member.profile().observer; });
  const bool mild = members - observers >= 3 && dice.chance(0.3);
  if (mild || dice.chance(0.7)) {
    group.converge(10s + slack);
    if (dice.chance(0.7)) run_under_traffic(group, 2s);
  }
  Faults faults(group, mild, [&](Machine machine) { changes.start_newcomer(machine); });
  const bool flushes = has_flush(group.setup().stack);
  if (flushes && !mild && dice.chance(0.3)) delay_past_plan(group, faults);
  for (std::size_t left = 2 + dice.below(flushes ? 16 : 9); left > 0; --left) {
    faults.strike();
    if (flushes && dice.chance(0.5)) {
      run_into_flush(group);
      continue;
    }
    dice.chance(0.25) ? run_to_next_view(group) : run_under_traffic(group, choose_gap(dice));
  }
  if (flushes && !mild && dice.chance(0.5)) interrupt_flushes(group, faults);
  // Aiming at flushes takes much more traffic, all of which may have waited for a stalled member.
  faults.end(flushes ? slack + 2min : slack);
  roles.end_changes();
  group.await("common view and state", recovery_limit + slack, [&] {
    end_hopeless_joiners(group);
    return group.is_calm();
  });
  // Long enough for any mistaken suspicion or stale request to have its effect.
  run_under_traffic(group, 5s);
  group.converge(recovery_limit + slack);
  Roles::await_profiles(group, 5s + slack);
  group.drain(10s + slack);
  demand_leader(group, 10s + slack);
  group.exchange(10s + slack);
  group.await_equal_states(10s + slack);
  faults.check_nobody_was_wronged();
  changes.check_failures();
  if (flushes) {
    check_window(group);
    group.drain(10s + slack);
    check_last_multicasts(group, 10s + slack);
  }
  if (dice.chance(0.3)) thin_out(group, 5s + slack);
}

}  // namespace

SeedResult run_seed(const Registry& registry, std::uint64_t seed, const SeedOptions& options) {
  Timeline dice(~seed);
  const std::size_t members = options.members != 0 ? options.members : choose_size(dice);
  std::string stack = options.stack.empty() ? choose_stack(dice, members) : options.stack;
  const auto change =
      options.stack.empty() ? Changes::choose(dice, members, stack) : Changes::Kind::none;
  // This is drawn last, and goes in front of the layers by which `Changes` knows a stack.
  if (options.stack.empty() && dice.chance(0.3)) {
    stack.insert(stack.find("):") + 1, fmt::format(":FD_ALL(max_full_mesh={})", 2 + dice.below(3)));
  }
  // This draws nothing, so that the other seeds do not depend on it. Release 0.1 has no FLUSH.
  if (options.stack.empty() && seed % 5 == 4 && change != Changes::Kind::previous_release) {
    stack.insert(stack.find("):") + 1, ":FLUSH");
  }
  Roles roles(seed, options.stack.empty());
  if (change != Changes::Kind::previous_release) roles.choose_fork(stack);
  ResolvedStack resolved = resolve_stack(stack, registry, options.variables);
  SeedResult result;
  if (!options.stack.empty())
    result.notes = fit_to_simulator(resolved, members + max_added_machines);
  const Duration slack = slack_for(resolved);
  Group group(std::move(resolved), seed);
  group.timeline().set_trace_sink(options.trace);
  group.timeline().note(
      fmt::format("{} members on {}, with {}", members, stack, Changes::describe(change)));
  // A slow provider is often in the middle of a transfer when the view changes.
  if (has_flush(group.setup().stack))
    group.setup().state_delay = dice.up_to(std::chrono::milliseconds(20));
  Changes changes(group, change, stack);
  roles.begin(group);
  try {
    run_faults(group, changes, roles, members, slack);
  } catch (const Failure& failure) {
    result.failure = failure.what();
  }
  result.trace_digest = group.timeline().trace_digest();
  return result;
}

}  // namespace covey::sim
