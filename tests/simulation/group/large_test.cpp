#include "scenario.h"
#include "simulated/scale.h"

namespace covey::sim {
namespace {

constexpr std::size_t many = 48;

/// Tells the story of a group that is too large for a full mesh, and has a leader.
void with_many(const std::function<void(Group&)>& story) {
  on_udp_and_tcp(3, 1, [&](Group& group) {
    group.form(1);
    for (std::size_t i = 1; i < many; ++i) group.start();
    group.converge(5s);
    group.await_leader(5s);
    group.run_for(1s);
    story(group);
  });
}

/// The members from position `first` in the view up to, but without, `end`.
std::vector<SimulatedMember*> at_positions(Group& group, std::size_t first, std::size_t end) {
  const auto live = group.live();
  std::vector<SimulatedMember*> found;
  for (std::size_t i = first; i < end; ++i) {
    found.push_back(*std::ranges::find(live, live[0]->view().members[i].id, &SimulatedMember::id));
  }
  return found;
}

std::vector<Machine> machines_of(const std::vector<SimulatedMember*>& members) {
  std::vector<Machine> machines;
  std::ranges::transform(members, std::back_inserter(machines), &SimulatedMember::machine);
  return machines;
}

}  // namespace

TEST_CASE("a group four times as large costs each member no more, and changes in few views") {
  for (const char* transport : {"UDP", "TCP"}) {
    INFO(transport);
    ScaleTrial trial(all_layers(), transport, 1);
    trial.join(40);
    const IdleCost small = trial.idle(3s);
    CHECK(trial.join(120).time < 2s);
    const IdleCost large = trial.idle(3s);
    CHECK(large.average.frames < 1.3 * small.average.frames);
    CHECK(large.average.bytes < 1.3 * small.average.bytes);
    CHECK(large.most_connections < 64);
    CHECK(trial.multicast() < 50ms);
    CHECK(trial.lose(0.05, 10s) == 0);
    CHECK(trial.crash(20, true).views <= 3);
    CHECK(trial.crash(20, false).views <= 3);
  }
}

TEST_CASE("a large view reaches its members as a difference") {
  with_many([](Group& group) {
    SimulatedMember& newcomer = group.start();
    std::size_t most_bytes = 0;
    group.network().filter = [&](const Port&, const Port& to, std::string_view frame) {
      if (to.member != newcomer.id()) most_bytes = std::max(most_bytes, frame.size());
      return true;
    };
    group.converge(1s);
    group.run_for(2s);
    CHECK(most_bytes < 600);
  });
}

TEST_CASE("the oldest survivor takes over when the older half of a large group falls silent") {
  with_many([](Group& group) {
    const std::size_t views = group[0].views().size();
    const auto survivors = at_positions(group, many / 2, many);
    for (SimulatedMember* member : at_positions(group, 0, many / 2)) {
      group.network().switch_off(member->machine());
      member->kill();
    }
    group.converge(10s);
    CHECK(survivors[0]->view().coordinator().id == survivors[0]->id());
    CHECK(survivors[0]->views().size() <= views + 3);
    group.exchange(5s);
  });
}

TEST_CASE("a few members that are cut off from a large group stay together, and merge back") {
  with_many([](Group& group) {
    const auto few = at_positions(group, 20, 23);
    auto rest = group.live();
    std::erase_if(rest, [&](auto* member) { return std::ranges::count(few, member) > 0; });
    const std::size_t views = few[0]->views().size();
    group.network().partition(machines_of(few), machines_of(rest));
    group.converge(8s, rest);
    group.converge(8s, few);
    CHECK(!ever_removed(*few[0], *few[2], views));
    group.network().heal();
    group.converge(5s);
    group.exchange(5s);
  });
}

TEST_CASE("a member of a large group that hears nobody leaves alone") {
  with_many([](Group& group) {
    SimulatedMember& deaf = *at_positions(group, 7, 8)[0];
    auto rest = group.live();
    std::erase(rest, &deaf);
    const std::size_t views = rest[0]->views().size();
    for (const auto* member : rest) group.network().cut(member->machine(), deaf.machine());
    group.converge(20s, rest);
    for (const auto* member : rest) CHECK(!ever_removed(*rest[0], *member, views));
  });
}

TEST_CASE("a member that wakes after its removal merges back, though an older one died meanwhile") {
  with_many([](Group& group) {
    const auto pair = at_positions(group, 5, 7);
    pair[1]->pause(12s);
    group.run_for(6s);
    pair[0]->kill();
    group.run_for(6s);
    group.converge(10s);
  });
}

TEST_CASE("a member whose view lacks a neighbour is found out, whatever else it sends") {
  with_many([](Group& group) {
    const auto few = at_positions(group, 20, 22);
    auto rest = group.live();
    std::erase_if(rest, [&](auto* member) { return std::ranges::count(few, member) > 0; });
    for (const auto* sender : rest) {
      for (const auto* deaf : few) group.network().cut(sender->machine(), deaf->machine());
    }
    group.await("a view without the two", 30s, [&] {
      for (SimulatedMember* member : few) member->multicast();
      group.run_for(100ms);
      return rest[0]->view().members.size() == rest.size();
    });
    group.converge(1s, rest);
  });
}

TEST_CASE("when the whole network fails, a member tries only a few others, and all merge again") {
  ScaleTrial trial(all_layers(), "UDP", 1);
  trial.join(120);
  Group& group = trial.group();
  std::set<MemberId> tried;
  group.network().filter = [&](const Port& from, const Port& to, std::string_view /*frame*/) {
    if (from.member == group[60].id()) tried.insert(to.member);
    return false;
  };
  group.run_for(6s);
  CHECK(tried.size() <= 66);
  group.await("members alone", 4s, [&] {
    return std::ranges::all_of(group.live(),
                               [](auto* one) { return one->view().members.size() == 1; });
  });
  group.network().heal();
  group.converge(10s);
}

TEST_CASE("broken links between any members of a large group are bridged") {
  with_many([](Group& group) {
    const std::size_t views = views_installed(group);
    for (Machine other = 10; other < 30; ++other) group.network().cut(5, other);
    group.exchange(10s);
    group.run_for(6s);
    CHECK(views_installed(group) == views);
  });
}

TEST_CASE("multicasts go round a relay that freezes, before it is removed") {
  on_stack(tcp_stack(3), 1, [](Group& group) {
    for (std::size_t i = 0; i < many; ++i) group.start();
    group.converge(10s);
    group.run_for(2s);
    SimulatedMember& sender = *at_positions(group, 0, 1)[0];
    const auto others = at_positions(group, 1, many);
    const auto relayed = [](auto* member) { return member->counter("FD_ALL.relayed_frames"); };
    SimulatedMember* relay = *std::ranges::max_element(others, {}, relayed);
    relay->pause(1h);
    sender.multicast();
    group.await("multicast at all others", 3500ms, [&] {
      return std::ranges::all_of(others,
                                 [&](auto* one) { return one == relay || one->delivered() == 1; });
    });
    CHECK(sender.view().contains(relay->id()));
  });
}

TEST_CASE(
    "a large group goes back to a full mesh while a member of the previous release is in it") {
  with_many([](Group& group) {
    MemberSetup old = group.setup();
    old.previous_release = true;
    SimulatedMember& newcomer = group.start(group.machines(), old);
    group.converge(5s);
    group.run_for(6s);
    group.exchange(5s);
    CHECK(newcomer.views().size() == 1);
    CHECK(newcomer.suspicions().empty());
    newcomer.leave();
    group.converge(5s);
    const std::size_t views = views_installed(group);
    group.run_for(6s);
    CHECK(views_installed(group) == views);
  });
}

TEST_CASE("members that differ in max_full_mesh follow the coordinator's") {
  on_stack(udp_stack() + ":FD_ALL(max_full_mesh=4)", 1, [](Group& group) {
    group.form(1);
    for (int i = 0; i < 20; ++i) start_with(group, udp_stack());
    group.converge(5s);
    const auto frames_in_a_second = [&] {
      group.run_for(3s);
      const std::uint64_t before = group[10].counter("UDP.frames_received");
      group.run_for(1s);
      return group[10].counter("UDP.frames_received") - before;
    };
    CHECK(frames_in_a_second() < 20);
    group[0].leave();
    group.converge(5s);
    CHECK(frames_in_a_second() >= 38);
    for (const auto* member : group.live()) CHECK(member->suspicions().size() <= 1);
  });
}

TEST_CASE("a large group whose multicast stops says so, and still changes its view") {
  on_stack(udp_stack(), 1, [](Group& group) {
    for (std::size_t i = 0; i < many; ++i) group.start();
    group.converge(5s);
    for (Machine machine = 0; machine < many; ++machine)
      group.network().conditions(machine).multicast = false;
    group.run_for(8s);
    const auto last = at_positions(group, many - 2, many);
    CHECK(last[0]->warnings("its multicasts do not") == 1);
    last[1]->leave();
    group.converge(5s);
    group.await_leader(5s);
  });
}

TEST_CASE("most of a large group may leave at once, and the rest still have a leader") {
  with_many([](Group& group) {
    for (SimulatedMember* member : at_positions(group, 0, many - 3)) member->leave();
    group.converge(3s);
    group.await_leader(5s);
    CHECK(group.live().size() == 3);
  });
}

}  // namespace covey::sim
