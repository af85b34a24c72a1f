#include "scenario.h"

namespace covey::sim {

TEST_CASE("members that start in the same instant reach one view") {
  for (const std::size_t size : {2, 5, 32}) {
    on_udp_and_tcp(size, size == 32 ? 3 : 40, [=](Group& group) {
      for (std::size_t i = 0; i < size; ++i) group.start();
      group.converge(3s);
      group.exchange(2s);
    });
  }
}

TEST_CASE("256 members that start together reach one view, which outgrows a datagram") {
  on_stack(udp_stack(), 1, [](Group& group) {
    for (int i = 0; i < 256; ++i) group.start();
    group.converge(5s);
    CHECK(group[0].counter("UDP.oversized_frames") == 0);
  });
}

TEST_CASE("a lone member founds a group after join_timeout, and a joiner does not wait for it") {
  on_udp_and_tcp(2, 5, [](Group& group) {
    group.start();
    CHECK(group.converge(1s) >= 500ms);
    group.start();
    group.converge(100ms);
    CHECK(group[1].view().coordinator().id == group[0].id());
  });
}

TEST_CASE("joins and leaves that arrive together make one view") {
  on_udp_and_tcp(7, 10, [](Group& group) {
    group.form(4);
    const std::size_t before = group[0].views().size();
    group[2].leave();
    group[3].leave();
    for (int i = 0; i < 3; ++i) group.start();
    group.converge(1s);
    CHECK(group[0].views().size() == before + 1);
    CHECK(group[0].view().joined.size() == 3);
    CHECK(group[0].view().departed.size() == 2);
  });
}

TEST_CASE("a coordinator that leaves hands over to the next oldest, its messages delivered") {
  on_udp_and_tcp(3, 10, [](Group& group) {
    group.form(3);
    group.network().conditions(2).loss = 0.2;
    group[0].multicast(1000, 50);
    while (group[0].unsent() > 0) group.run_for(10us);
    group[0].leave();
    group.converge(5s);
    CHECK(group[2].view().coordinator().id == group[1].id());
    CHECK(group[2].view().departed.at(0).reason == LeaveReason::left);
    CHECK(group[2].delivered() == 50);
  });
}

TEST_CASE("a leave is heard while multicast has stopped") {
  for (const std::size_t leaver : {0, 2}) {
    on_stack(udp_stack(), 2, [=](Group& group) {
      group.form(3);
      for (const Machine machine : {0, 1, 2}) group.network().conditions(machine).multicast = false;
      group[leaver].leave();
      group.converge(500ms);
      CHECK(group[1].view().departed.at(0).reason == LeaveReason::left);
    });
  }
}

TEST_CASE("a member that restarts on its port before it is suspected is a new incarnation") {
  const std::string without_fd_sock = "UDP(bind_port=7800):PING";
  for (const std::string& stack : {udp_stack(), tcp_stack(3), without_fd_sock}) {
    on_stack(stack, 12, [](Group& group) {
      group.form(3);
      SimulatedMember& old = group[group.timeline().below(3)];
      // Duplicates come late, so some of the old member's packets reach the new one.
      for (Machine machine = 0; machine < 3; ++machine) {
        group.network().conditions(machine) = {.jitter = 1ms, .duplication = 0.5};
        group[machine].multicast(100, 20);
        group[machine].send(old.id(), 100, 20);
      }
      group.run_for(200us);
      old.kill();
      const SimulatedMember& fresh = group.start(old.machine());
      group.converge(3s);
      CHECK(fresh.self().endpoint == old.self().endpoint);
      CHECK_FALSE(fresh.view().contains(old.id()));
      group.exchange(2s);
    });
  }
}

namespace {

/// Ends the first member as the group sends its `step`th frame from now, and lets the rest settle.
void end_coordinator_at(Group& group, int step, bool gracefully) {
  group.network().filter = [&group, step, gracefully](const Port&, const Port&,
                                                      std::string_view) mutable {
    if (step-- != 0) return true;
    group.timeline().after(
        {}, nullptr, [&group, gracefully] { gracefully ? group[0].leave() : group[0].kill(); });
    return true;
  };
  group.await("end of the coordinator", 10s, [&] { return !group[0].running(); });
  group.converge(10s);
  group.exchange(2s);
}

void at_every_step(int steps, const std::function<void(Group&)>& begin) {
  for (int step = 0; step < steps; ++step) {
    for (const bool gracefully : {false, true}) {
      INFO("step ", step, gracefully ? ", leaving" : ", dying");
      on_udp_and_tcp(5, 1, [&](Group& group) {
        begin(group);
        end_coordinator_at(group, step, gracefully);
      });
    }
  }
}

}  // namespace

TEST_CASE("the coordinator leaves or dies at any step of a join") {
  at_every_step(20, [](Group& group) {
    group.form(3);
    group.start();
  });
}

TEST_CASE("the coordinator leaves or dies at any step of a view change") {
  at_every_step(20, [](Group& group) {
    group.form(4);
    group[3].leave();
  });
}

TEST_CASE("the coordinator leaves or dies at any step of a merge") {
  at_every_step(50, [](Group& group) {
    group.form(5);
    group.network().partition({0, 1, 2}, {3, 4});
    group.converge(6s, members_of(group, 0, 3));
    group.converge(6s, members_of(group, 3, 5));
    group.network().heal();
  });
}

TEST_CASE("a view reaches only some members, and then its sender dies") {
  for (const Machine informed : {1, 2, 3}) {
    on_udp_and_tcp(5, 5, [=](Group& group) {
      group.form(5);
      group.network().filter = [=](const Port& from, const Port& to, std::string_view) {
        return from.machine != 0 || to.machine == informed;
      };
      const std::size_t before = group[1].views().size();
      group[4].kill();
      group.await("partial view", 1s, [&] { return group[informed].view().members.size() == 4; });
      group[0].kill();
      group.converge(2s);
      CHECK_FALSE(ever_removed(group[1], group[informed], before));
      CHECK(group[3].view().coordinator().id == group[1].id());
      group.exchange(2s);
    });
  }
}

TEST_CASE("a removed coordinator that wakes with a rival view starts no race of view numbers") {
  on_stack(udp_stack(), 20, [](Group& group) {
    group.form(2);
    group[0].pause(8s);
    group.network().partition({1}, {2});
    group.network().cut(1, 0);
    group.start();
    group.run_for(8100ms);
    group.network().heal();
    group.converge(5s);
    for (const auto& view : group[1].views())
      CHECK(view->joined.size() + view->departed.size() > 0);
  });
}

TEST_CASE("a member missing from initial_hosts is learned from the others, with a warning") {
  on_stack(tcp_stack(2), 5, [](Group& group) {
    group.form(4);
    group.exchange(1s);
    CHECK(group[0].warnings("m2 at") == 1);
    CHECK(group[2].warnings("missing from initial_hosts") == 1);

    group.network().partition({0, 1, 2}, {3});
    group.converge(6s, members_of(group, 3, 4));
    group[0].kill();
    group[1].kill();
    group.network().heal();
    group.converge(10s);
  });
}

TEST_CASE("a host name that is unknown, changes or is slow holds up nobody") {
  on_stack("TCP(bind_port=7800):TCPPING(initial_hosts=seed[7800];port_range=0)", 3,
           [](Group& group) {
             group.start();
             group.start();
             group.run_for(10s);
             CHECK(group[1].warnings("host seed in initial_hosts is unknown") == 1);

             group.network().names["seed"] = 0;
             group.converge(6s);

             group.network().lookup_time = 30s;
             group.network().names["seed"] = 2;
             group.start();
             group.converge(70s);
             CHECK(group[0].suspicions().empty());
             CHECK(group[1].suspicions().empty());
           });
}

TEST_CASE("a cloned environment on the same address gives one warning and a counter") {
  on_stack(udp_stack(), 3, [](Group& group) {
    group.form(2);
    for (Machine machine = 2; machine < 5; ++machine) group.start(machine, {.cluster = "clone"});
    group.run_for(60s);
    CHECK(group[0].view().members.size() == 2);
    CHECK(group[4].view().members.size() == 3);
    CHECK(group[0].warnings() == 1);
    CHECK(group[0].warnings("another cluster") == 1);
    CHECK(group[0].counter("UDP.foreign_frames") > 100);
  });
}

}  // namespace covey::sim
