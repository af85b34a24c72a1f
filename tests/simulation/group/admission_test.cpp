#include "scenario.h"

namespace covey::sim {
namespace {

bool failed_for(const SimulatedMember& member, std::string_view words) {
  return member.failure() && member.failure()->reason.find(words) != std::string::npos;
}

class Stamp final : public Protocol {
 public:
  Stamp(Environment& environment, const Attributes& /*attributes*/) : Protocol(environment) {}

  std::size_t overhead() const override { return header_cost; }
  void handle_down(Batch&& batch) override {
    push_header(batch, {});
    env().pass_down(std::move(batch));
  }
  void handle_up(Batch&& batch) override {
    pop_header(batch);
    env().pass_up(std::move(batch));
  }
};

class Passive final : public Protocol {
 public:
  Passive(Environment& environment, const Attributes& /*attributes*/) : Protocol(environment) {}
};

Registry with_own_layers() {
  Registry registry = all_layers();
  registry.add({.name = "STAMP", .create = create_layer<Stamp>});
  registry.add({.name = "PASSIVE", .create = create_layer<Passive>});
  return registry;
}

TEST_CASE("a joiner with a layer that the group lacks, or the reverse, is refused by its name") {
  for (const std::string layers :
       {":COMPRESS", ":SEQUENCER", ":STATE_TRANSFER", ":FRAG:STAMP", ":STAMP"}) {
    for (const bool group_has_it : {false, true}) {
      CAPTURE(layers);
      CAPTURE(group_has_it);
      const std::string name = layers.substr(layers.rfind(':') + 1);
      Group group(with_own_layers(), udp_stack() + (group_has_it ? layers : ""), 1);
      group.form(2);
      const std::size_t views = views_installed(group);
      const SimulatedMember& odd = start_with(group, udp_stack() + (group_has_it ? "" : layers));
      group.run_for(3s);
      CHECK(failed_for(odd, name));
      CHECK(odd.views().empty());
      CHECK(group[0].warnings(name) == 1);
      CHECK(views_installed(group) == views);
    }
  }
}

TEST_CASE("settings that may differ still may") {
  Group group(with_own_layers(), udp_stack() + ":COMPRESS", 1);
  group.form(2);
  for (const char* stack :
       {"UDP(mtu=1280):PING:COMPRESS(min_size=10;compression_level=5)",
        "UDP:PING:FD_SOCK:FD_ALL(timeout=9s):NAKACK(max_credits=50K):COMPRESS(compression_level=0)",
        "UDP:TCPPING(initial_hosts=198.18.0.1[7800]):FRAG(frag_size=500):PASSIVE:COMPRESS"}) {
    start_with(group, stack);
    group.converge(5s);
  }
  for (SimulatedMember* member : group.live()) member->multicast(5000);
  group.exchange(5s);
  group[1].kill();
  group.converge(1s);
  CHECK(group[2].warnings() == 0);
}

TEST_CASE(
    "of two groups that cannot unite, the younger is refused, unless larger and a minute old") {
  for (const std::size_t older : {1, 2}) {
    for (const Duration apart : {3s, 70s}) {
      on_stack(udp_stack(), 4, [&](Group& group) {
        group.form(older);
        group.run_for(1s);
        group.network().partition({0, 1}, {2, 3});
        start_with(group, udp_stack() + ":SEQUENCER", 2);
        start_with(group, udp_stack() + ":SEQUENCER", 3);
        group.run_for(apart);
        group.network().heal();
        group.converge(15s);
        const bool younger_wins = older == 1 && apart > 60s;
        CHECK(group.live().size() == (younger_wins ? 2 : older));
        CHECK(failed_for(group[younger_wins ? 0 : older], "SEQUENCER"));
      });
    }
  }
}

TEST_CASE("a member warns if one that cannot tell its layers never orders its multicasts") {
  on_stack(udp_stack(), 1, [](Group& group) {
    group.setup().previous_release = true;
    group.form(1);
    SimulatedMember& odd = start_with(group, udp_stack() + ":SEQUENCER");
    group.converge(5s);
    odd.multicast();
    group.run_for(11s);
    CHECK(odd.warnings("lacks SEQUENCER") == 1);
  });
}

TEST_CASE("a member that cannot tell its layers fails at the first message that it cannot read") {
  on_stack(udp_stack() + ":COMPRESS", 1, [](Group& group) {
    group.form(1);
    const SimulatedMember& odd = group.start(
        1, {.stack = resolve_stack(udp_stack(), all_layers()), .previous_release = true});
    group.converge(5s);
    group[0].multicast(5000);
    group.run_for(1s);
    CHECK(failed_for(odd, "COMPRESS"));
  });
}

TEST_CASE("a member that the previous release has admitted still compares its layers") {
  on_stack(udp_stack(), 3, [](Group& group) {
    group.start(0, {.stack = group.setup().stack, .previous_release = true});
    group.converge(5s);
    group.form(1);
    const SimulatedMember& odd = start_with(group, udp_stack() + ":COMPRESS");
    group.run_for(3s);
    CHECK(failed_for(odd, "COMPRESS"));
    CHECK_FALSE(odd.views().empty());
    CHECK(group.live().size() == 2);
  });
}

TEST_CASE("the previous release's FD_SOCK connections are kept, though it cannot claim them") {
  on_stack(udp_stack(), 2, [](Group& group) {
    group.form(1);
    group.start(1, {.stack = group.setup().stack, .previous_release = true});
    group.converge(5s);
    for (int round = 0; round < 100; ++round) {
      group.run_for(500ms);
      for (const auto& [port, listener] : group.network().listeners())
        REQUIRE((listener.machine != 0 || listener.connections.size() == 1));
    }
  });
}

TEST_CASE("a member past the limit is refused, and founds no group") {
  on_stack(udp_stack() + ":GMS(max_members=3)", 5, [](Group& group) {
    group.form(2);
    for (int i = 0; i < 3; ++i) group.start();
    group.run_for(20s);
    group.converge(1s);
    CHECK(group.live().size() == 3);
    for (const SimulatedMember& member : group.members()) {
      CHECK(member.views().empty() == failed_for(member, "the group is full"));
    }
  });
}

TEST_CASE("a group of the previous release is replaced one member at a time, and loses nothing") {
  for (const char* layers : {"", ":SEQUENCER"}) {
    on_stack(udp_stack() + layers, 3, [](Group& group) {
      group.setup().previous_release = true;
      group.form(3);
      group.setup().previous_release = false;
      for (Machine machine = 0; machine < 3; ++machine) {
        group[machine].leave();
        group.converge(5s);
        group.form(1);
        group.exchange(5s);
        group.run_for(8s);
      }
      CHECK(&group.await_leader(1s) == &group[3]);
      CHECK(group[3].suspicions().empty());
    });
  }
}

}  // namespace
}  // namespace covey::sim
