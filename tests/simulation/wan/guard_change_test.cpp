#include "files.h"
#include "simulation/group/scenario.h"
#include "tap.h"

namespace covey::sim {
namespace {

const std::string group_key(32, '\x07');

/// Replaces each live member by one with the stack, while all of them send.
void roll(Group& group, const std::string& stack) {
  for (SimulatedMember* old : group.live()) {
    for (SimulatedMember* member : group.live()) member->multicast(5000, 20);
    group.run_for(1ms);
    old->leave();
    group.converge(5s);
    const SimulatedMember& fresh = start_with(group, stack);
    group.converge(5s);
    REQUIRE(fresh.views().size() == 1);
    group.exchange(5s);
  }
  REQUIRE(group.live().size() == 3);
}

TEST_CASE_FIXTURE(Files, "COMPRESS, ENCRYPT and AUTH are turned on by rolling restarts") {
  const std::string key = write("key", group_key);
  for (const std::string& base : {udp_stack(), tcp_stack(40)}) {
    on_stack(base, 2, [&](Group& group) {
      group.form(3);
      std::string stack = base;
      roll(group, stack + ":COMPRESS(compression_level=0)");
      roll(group, stack += ":COMPRESS");
      for (const char* layer : {"AUTH", "ENCRYPT"}) {
        roll(group, fmt::format("{}:{}(key_file={};rollout=accept)", stack, layer, key));
        roll(group, fmt::format("{}:{}(key_file={};rollout=send)", stack, layer, key));
        roll(group, stack += fmt::format(":{}(key_file={})", layer, key));
      }
      Tap tap(group, group.live().front()->machine());
      group.exchange(5s);
      CHECK_FALSE(tap.saw(std::string(40, '.')));
    });
  }
}

TEST_CASE_FIXTURE(Files, "a member that is two stages away from any other is refused") {
  const auto at = [key = write("key", group_key)](const std::string& stage) {
    return fmt::format("{}:ENCRYPT(key_file={}{})", udp_stack(), key, stage);
  };
  on_stack(at(";rollout=accept"), 2, [&](Group& group) {
    group.form(1);
    start_with(group, udp_stack());
    group.converge(5s);
    const SimulatedMember& hasty = start_with(group, at(";rollout=send"));
    group.run_for(3s);
    CHECK(hasty.failure()->reason.find("ENCRYPT") != std::string::npos);
  });
  on_stack(at(""), 2, [&](Group& group) {
    group.form(2);
    const SimulatedMember& late = start_with(group, at(";rollout=accept"));
    group.run_for(3s);
    CHECK(late.failure()->reason.find("ENCRYPT") != std::string::npos);
  });
}

TEST_CASE_FIXTURE(Files, "no outsider keeps the first member of an AUTH group from starting") {
  const std::string stack =
      fmt::format("{}:AUTH(key_file={})", udp_stack(), write("key", group_key));
  const std::string other =
      fmt::format("{}:AUTH(key_file={})", udp_stack(), write("b", std::string(32, 'b')));
  for (const std::string& outsiders : {other, udp_stack()}) {
    on_stack(outsiders, 2, [&](Group& group) {
      group.form(2);
      SimulatedMember& first = start_with(group, stack);
      group.run_for(1s);
      CHECK(first.leading());
      CHECK(first.warnings("AUTH") >= 1);
      group.converge(5s, {&first, &start_with(group, stack)});
      group.converge(1s, members_of(group, 0, 2));
    });
  }
}

/// Turns a signal into an unreliable multicast, and counts those that arrive.
class Unreliable final : public Protocol {
 public:
  Unreliable(Environment& environment, const Attributes& /*attributes*/) : Protocol(environment) {}

  void notify_down(Event&& event) override {
    const auto* text = signal_if<std::string>(event);
    if (text == nullptr) return env().pass_down(std::move(event));
    env().pass_down(Batch{.unreliable = true, .body = Bytes(*text)});
  }
  void handle_up(Batch&& batch) override {
    batch.unreliable ? void(++env().counter("arrived")) : env().pass_up(std::move(batch));
  }
};

TEST_CASE_FIXTURE(Files, "a recorded unreliable multicast cannot be played to a newcomer") {
  Registry registry = all_layers();
  registry.add({.name = "UNRELIABLE", .create = create_layer<Unreliable>});
  Group group(
      registry,
      fmt::format("{}:AUTH(key_file={}):FRAG:UNRELIABLE", udp_stack(), write("key", group_key)), 1);
  group.form(2);
  std::vector<std::string> recording;
  {
    Tap tap(group, 1);
    for (int i = 0; i < 2; ++i) group[0].signal(Signal{std::string("pay")});
    group.run_for(1ms);
    for (const std::string& frame : tap.frames) {
      if (frame.ends_with("pay")) recording.push_back(frame);
    }
    group.network().heal();
  }
  REQUIRE(recording.size() == 2);

  // The first opens the newcomer's replay window early enough for the second.
  Tap tap(group, 2);
  tap.hold_back = true;
  const SimulatedMember& newcomer = group.start();
  group.run_for(1ms);
  tap.inject(recording[0]);
  tap.hold_back = false;
  group.converge(5s);
  tap.inject(recording[1]);
  CHECK(newcomer.counter("UNRELIABLE.arrived") == 0);
  CHECK(newcomer.counter("FRAG.stale_unreliable_frames") == 1);
  group[0].signal(Signal{std::string("new")});
  group.run_for(1ms);
  CHECK(newcomer.counter("UNRELIABLE.arrived") == 1);
}

/// What forged resets look like: every FD_SOCK connection to the machine closes, and none opens.
Network::Listeners::node_type close_port(Group& group, Machine machine) {
  auto& listeners = group.network().listeners();
  auto closed = listeners.extract(std::ranges::find_if(
      listeners, [&](const auto& entry) { return entry.second.machine == machine; }));
  for (const auto& connection : std::exchange(closed.mapped().connections, {}))
    connection.on_close();
  return closed;
}

TEST_CASE_FIXTURE(Files, "with AUTH, FD_SOCK's connections neither remove nor keep a member") {
  on_stack(fmt::format("{}:AUTH(key_file={})", udp_stack(), write("key", group_key)), 3,
           [](Group& group) {
             group.form(3);
             group.run_for(100ms);
             const std::size_t views = views_installed(group);
             auto closed = close_port(group, 1);
             group.run_for(1s);
             const Endpoint port =
                 group.network().listeners().insert(std::move(closed)).position->first;
             group.run_for(2s);
             CHECK(views_installed(group) == views);

             bool stranger_closed = false;
             group.network().listeners()[port].connections.push_back(
                 {7, [&] { stranger_closed = true; }});
             group.run_for(7s);
             CHECK(stranger_closed);
             CHECK(group.network().listeners()[port].connections.size() == 2);

             group[1].kill();
             group.network().listeners()[port] = {1};
             CHECK(group.converge(5s) < 2500ms);
             group[2].kill();
             CHECK(group.converge(5s) < 500ms);
             CHECK(group[0].view().departed.front().reason == LeaveReason::crashed);
           });
}

}  // namespace
}  // namespace covey::sim
