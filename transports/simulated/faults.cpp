#include "simulated/faults.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "stack/frame.h"
#include "stack/headers.h"

namespace covey::sim {

using namespace std::chrono_literals;

namespace {

auto tag_of_frame(std::string_view frame) {
  Batch batch;
  decode_frame(stable_hash("simulated"), Bytes(nullptr, frame), batch);
  return top_tag(batch);
}

}  // namespace

bool is_reliable_frame(std::string_view frame) {
  const auto tag = tag_of_frame(frame);
  return tag == tag_of("NAKACK") || tag == tag_of("UNICAST");
}

bool is_unicast_frame(std::string_view frame) {
  return tag_of_frame(frame) == tag_of("UNICAST");
}

Faults::Faults(Group& group, bool mild, Starter starter)
    : group_(group),
      dice_(group.timeline()),
      mild_(mild),
      starter_(starter ? std::move(starter) : [&group](Machine machine) { group.start(machine); }),
      machine_limit_(group.machines() + max_added_machines) {
  note(mild ? "mild faults begin" : "faults begin");
  for (SimulatedMember* member : group.live()) {
    // An observer that stalls is removed.
    if (!member->profile().observer) founders_.emplace_back(member, member->views().size());
  }
}

void Faults::strike() {
  if (group_.live().empty()) return;
  static constexpr std::array kinds{&Faults::degrade_network,
                                    &Faults::cut_link,
                                    &Faults::pause_member,
                                    &Faults::stall_member,
                                    &Faults::add_member,
                                    &Faults::remove_member,
                                    &Faults::heal,
                                    &Faults::remove_member,
                                    &Faults::partition,
                                    &Faults::partition,
                                    &Faults::isolate,
                                    &Faults::deafen,
                                    &Faults::heal};
  constexpr std::size_t mild_kinds = 7;
  (this->*kinds[dice_.below(mild_ ? mild_kinds : kinds.size())])();
}

void Faults::regroup() {
  if (group_.live().empty()) return;
  if (dice_.chance(0.2)) pause_member();
  if (dice_.chance(0.7)) heal();
  if (dice_.chance(0.2)) starve();
  if (dice_.chance(0.5)) dice_.chance(0.6) ? partition() : isolate();
}

/// For some seconds, one member gets heartbeats and views, but nothing that is sent reliably.
void Faults::starve() {
  const Machine machine = any_member().machine();
  const TimePoint until = dice_.now() + dice_.up_to(8s);
  note(fmt::format("m{} loses its reliable traffic", machine));
  group_.network().filter = [&dice = dice_, machine, until](const Port&, const Port& to,
                                                            std::string_view frame) {
    return to.machine != machine || dice.now() >= until || !is_reliable_frame(frame);
  };
}

void Faults::lose_unicasts(Machine machine) {
  note(fmt::format("m{} loses its reliable unicasts", machine));
  group_.network().filter = [machine](const Port&, const Port& to, std::string_view frame) {
    return to.machine != machine || !is_unicast_frame(frame);
  };
}

/// The sender's last multicasts are lost, and it is paused until the others have removed it. It
/// sends them again when it is merged back. They matter only to a member that is still in their
/// view, so one member gets nothing reliable from the others, from the commit of the next view on.
void Faults::delay_past_plan() {
  const auto members = group_.live();
  if (members.size() < 3) return;
  SimulatedMember& sender = any_member();
  const SimulatedMember& behind = *members[dice_.below(members.size())];
  note(fmt::format("the multicasts of {} are delayed, and {} misses the next commit",
                   sender.self().name, behind.self().name));
  sender.multicast();
  group_.run_for(dice_.up_to(2ms));
  const TimePoint wakes = dice_.now() + 4s + dice_.up_to(4s);
  const TimePoint until = wakes + dice_.up_to(3s);
  const auto committed = [members, before = behind.view().id] {
    return std::ranges::any_of(members, [&](const auto* one) { return one->view().id > before; });
  };
  group_.network().filter = [=, &dice = dice_, from_id = sender.id(), to_id = behind.id()](
                                const Port& from, const Port& to, std::string_view frame) {
    if (from.member == from_id) return dice.now() >= wakes;
    return to.member != to_id || dice.now() >= until || !is_reliable_frame(frame) || !committed();
  };
  sender.multicast(100, 1 + dice_.below(3));
  group_.run_for(100us);
  sender.pause(wakes - dice_.now());
}

/// The coordinator has the most to do, so it is chosen for a fault most often.
SimulatedMember& Faults::any_member() {
  const auto members = group_.live();
  SimulatedMember& chosen = *members[dice_.below(members.size())];
  const auto coordinator =
      std::ranges::find(members, chosen.view().id.creator, &SimulatedMember::id);
  return coordinator != members.end() && dice_.chance(0.3) ? **coordinator : chosen;
}

void Faults::degrade_network() {
  const Conditions conditions{
      .delay = dice_.up_to(dice_.chance(0.2) ? 40ms : 1ms),
      .jitter = dice_.up_to(dice_.chance(0.2) ? 20ms : 1ms),
      .loss = std::array{0.0, 0.01, 0.2, 0.2, 0.5}[dice_.below(mild_ ? 4 : 5)],
      .duplication = dice_.chance(0.5) ? 0.1 : 0,
      .multicast = !dice_.chance(0.1)};
  note(fmt::format("the network loses {}, delays {} us{}", conditions.loss, conditions.delay / 1us,
                   conditions.multicast ? "" : ", and carries no multicast"));
  for (Machine machine = 0; machine < machine_limit_; ++machine) {
    group_.network().conditions(machine) = conditions;
  }
}

void Faults::cut_link() {
  if (mild_ && std::exchange(link_cut_, true)) return;
  const Machine from = any_member().machine();
  const Machine to = any_machine();
  const bool both_ways = dice_.chance(0.5);
  note(fmt::format("the link m{} {} m{} is cut", from, both_ways ? "<->" : "->", to));
  group_.network().cut(from, to);
  if (both_ways) group_.network().cut(to, from);
}

void Faults::partition() {
  std::array<std::vector<Machine>, 2> sides;
  std::string names;
  for (Machine machine = 0; machine < machine_limit_; ++machine) {
    const std::size_t side = dice_.below(2);
    sides[side].push_back(machine);
    if (side == 0) names += fmt::format(" m{}", machine);
  }
  note("a partition sets apart" + names);
  group_.network().partition(sides[0], sides[1]);
}

/// Cuts one member off from all the others, in one direction or in both.
void Faults::isolate() {
  const Machine machine = any_member().machine();
  const bool both_ways = dice_.chance(0.6);
  note(fmt::format("m{} {}", machine, both_ways ? "is cut off" : "reaches nobody"));
  for (Machine other = 0; other < machine_limit_; ++other) {
    if (other == machine) continue;
    group_.network().cut(machine, other);
    if (both_ways) group_.network().cut(other, machine);
  }
}

void Faults::deafen() {
  const Machine machine = any_member().machine();
  const double loss = dice_.chance(0.5) ? 1 : 0.8;
  note(fmt::format("m{} loses {} of its inbound traffic", machine, loss));
  group_.network().conditions(machine).loss = loss;
}

void Faults::pause_member() {
  if (!mild_) return any_member().pause(dice_.up_to(12s));
  if (dice_.now() < next_mild_pause_) return;
  next_mild_pause_ = dice_.now() + 5s;
  any_member().pause(dice_.up_to(1s));
}

void Faults::stall_member() {
  any_member().stall(true);
}

void Faults::add_member() {
  if (group_.machines() < machine_limit_) starter_(group_.machines());
}

void Faults::remove_member() {
  SimulatedMember& member = any_member();
  const bool founder = std::ranges::count(founders_, &member, [](auto& f) { return f.first; }) > 0;
  if (group_.live().size() == 1 || (mild_ && founder)) return;
  if (dice_.chance(0.4)) {
    leavers_.push_back(&member);
    return member.leave();
  }
  member.kill();
  if (dice_.chance(0.5)) starter_(member.machine());
}

void Faults::heal() {
  note("the network heals");
  group_.network().heal();
  for (SimulatedMember* member : group_.live()) member->stall(false);
}

void Faults::end(Duration slack) {
  if (mild_) {
    for (SimulatedMember* member : group_.live()) member->stall(false);
    group_.drain(60s + slack);
  }
  heal();
  group_.await("end of pauses and leaves", 20s + slack, [&] {
    return std::ranges::none_of(group_.live(), &SimulatedMember::paused) &&
           std::ranges::none_of(leavers_, &SimulatedMember::running);
  });
}

void Faults::check_nobody_was_wronged() const {
  if (!mild_) return;
  for (const auto& [member, views_before] : founders_) {
    for (std::size_t i = views_before; i < member->views().size(); ++i) {
      for (const auto& [other, unused] : founders_) {
        if (member->views()[i]->contains(other->id())) continue;
        throw Failure(fmt::format("{} removed {}, which was healthy", member->self().name,
                                  other->self().name));
      }
    }
  }
}

}  // namespace covey::sim
