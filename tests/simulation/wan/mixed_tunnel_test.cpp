#include "simulation/group/scenario.h"

namespace covey::sim {
namespace {

const std::string tunnelled = "TUNNEL(gossip_router_hosts=router)";

std::string beside_tunnel(std::string stack) {
  return stack.insert(stack.find('(') + 1, "gossip_router_hosts=router;");
}

/// Half of the members tunnel; `first` says whether the founder does.
void form_mixed(Group& group, std::size_t size, bool first, const std::string& layers = {}) {
  for (std::size_t i = 0; i < size; ++i) {
    (i % 2 == 0) == first ? start_with(group, tunnelled + layers) : group.start();
    group.converge(5s);
  }
}

TEST_CASE(
    "members on TCP and on TUNNEL share a group, small or large, and those on TCP talk directly") {
  for (const char* layers : {"", ":FD_ALL(max_full_mesh=2)", ":FLUSH:SEQUENCER"}) {
    for (const bool first : {false, true}) {
      on_stack(beside_tunnel(tcp_stack(8)) + layers, 2, [&](Group& group) {
        form_mixed(group, 8, first, layers);
        std::size_t detours = 0;
        group.network().filter = [&](const Port& from, const Port& to, std::string_view frame) {
          const bool both_direct =
              (from.machine % 2 == 0) != first && (to.machine % 2 == 0) != first;
          detours += both_direct && from.group == "TUNNEL" && frame.size() > 1000 ? 1 : 0;
          return true;
        };
        for (SimulatedMember* member : group.live()) member->multicast(200'000);
        group.exchange(5s);
        const std::size_t views = views_installed(group);
        group.run_for(20s);
        CHECK(views_installed(group) == views);
        if (*layers == '\0') CHECK(detours == 0);
        for (const SimulatedMember* member : group.live()) CHECK(member->warnings() == 0);
        group[0].kill();
        group[3].kill();
        group.converge(15s);
        group.exchange(5s);
        group.network().filter = {};
      });
    }
  }
}

TEST_CASE("a group that splits between its TCP and its TUNNEL members merges again") {
  on_stack(beside_tunnel(tcp_stack(4)), 3, [](Group& group) {
    form_mixed(group, 4, true);
    group.network().partition({0, 2}, {1, 3});
    group.run_for(10s);
    REQUIRE(group[0].view().members.size() == 2);
    group.network().heal();
    group.converge(5s);
    group.exchange(2s);
  });
}

TEST_CASE("a member on TCP without routers does not stay beside members on TUNNEL") {
  for (const bool tunnel_first : {false, true}) {
    on_stack(beside_tunnel(tcp_stack(3)), 2, [&](Group& group) {
      group.form(1);
      start_with(group, tunnel_first ? tunnelled : tcp_stack(3));
      group.converge(5s);
      const SimulatedMember& odd = start_with(group, tunnel_first ? tcp_stack(3) : tunnelled);
      group.run_for(10s);
      CHECK(odd.views().empty());
      CHECK(odd.failure().value().reason.find("gossip_router_hosts") != std::string::npos);
    });
  }
}

TEST_CASE("a member on TUNNEL is refused although the coordinator has no routers") {
  on_stack(tcp_stack(3), 2, [](Group& group) {
    group.form(1);
    start_with(group, beside_tunnel(tcp_stack(3)));
    group.converge(5s);
    const SimulatedMember& odd = start_with(group, tunnelled);
    group.run_for(10s);
    CHECK(odd.failure().value().reason.find("m0 is on TCP without") != std::string::npos);
  });
}

}  // namespace
}  // namespace covey::sim
