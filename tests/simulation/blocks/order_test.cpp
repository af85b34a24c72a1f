#include <algorithm>

#include "base/byte_order.h"
#include "replica.h"
#include "stack/headers.h"

namespace covey::sim {
namespace {

void check_one_complete_order(Replicas& replicas) {
  const auto survivors = replicas->live();
  const Replica& reference = replicas.of(*survivors.front());
  for (const SimulatedMember* survivor : survivors) {
    CHECK(replicas.of(*survivor).log == reference.log);
    CHECK(numbers_of(reference, survivor->id()) == all_numbers(replicas.of(*survivor).sent));
  }
}

TEST_CASE("survivors deliver one order with nothing lost, while sequencers die or leave") {
  for_seeds(20, [](std::uint64_t seed) {
    Replicas replicas({":SEQUENCER"}, seed);
    replicas->form(5);
    replicas.lose(0.1);
    Timeline& dice = replicas->timeline();
    for (std::size_t sequencer = 0; sequencer < 3; ++sequencer) {
      for (const SimulatedMember* member : replicas->live()) replicas.of(*member).to_send += 40;
      // A short time lands the next death inside the successor's flush.
      replicas.run_busy(dice.up_to(dice.chance(0.5) ? 30ms : 300ms));
      dice.chance(0.7) ? replicas.group()[sequencer].kill() : replicas.group()[sequencer].leave();
    }
    replicas->converge(60s);
    replicas.settle();
    check_one_complete_order(replicas);
    for (std::size_t dead = 0; dead < 3; ++dead) {
      const auto numbers = numbers_of(replicas[4], replicas.group()[dead].id());
      CHECK(numbers == all_numbers(numbers.size()));
    }
  });
}

TEST_CASE("a joiner's multicast survives a sequencer that dies before the others have caught up") {
  Replicas replicas({":SEQUENCER", false, 1000}, 2);
  Group& group = replicas.group();
  group.form(3);
  replicas.settle();
  group.network().filter = [](const Port& from, const Port& to, std::string_view frame) {
    return from.machine != 0 || to.machine == 3 || frame.size() < 1000;
  };
  ++replicas[0].to_send;
  group.run_for(100ms);
  const SimulatedMember& joiner = group.start();
  group.converge(10s);
  replicas[3].to_send = 1;
  group.run_for(200ms);
  group[0].kill();
  group.converge(10s);
  replicas.settle();
  CHECK(numbers_of(replicas[1], joiner.id()) == all_numbers(2));
}

TEST_CASE("a stalled member holds the senders of a total order back") {
  Replicas replicas({":NAKACK(max_credits=100K):SEQUENCER(window_bytes=200K)", false, 1000}, 1);
  replicas->form(3);
  replicas.group()[2].stall(true);
  replicas[1].to_send = 2000;
  replicas->run_for(5s);
  CHECK(replicas[1].sent < 500);
  replicas.group()[2].stall(false);
  replicas.settle();
  check_one_complete_order(replicas);
}

TEST_CASE("after any faults a total order has repeated nothing, and works again") {
  for_seeds(20, [](std::uint64_t seed) {
    Replicas replicas({":SEQUENCER"}, seed);
    replicas->form(3 + seed % 3);
    replicas.suffer(false);
    replicas.settle();
    for (const SimulatedMember* member : replicas->live()) {
      std::map<MemberId, std::uint64_t> last;
      CHECK(std::ranges::all_of(replicas.of(*member).log, [&](const Entry& entry) {
        return std::exchange(last[entry.sender], entry.number) < entry.number;
      }));
      replicas.of(*member).log.clear();
    }
    replicas.run_busy(10ms);
    replicas.settle();
    for (const SimulatedMember* member : replicas->live()) {
      CHECK(replicas.of(*member).log == replicas.of(*replicas->live().front()).log);
    }
  });
}

TEST_CASE("group requests end without their deadline while members come and go on a bad network") {
  for_seeds(10, [](std::uint64_t seed) {
    Replicas replicas({}, seed);
    replicas->form(4);
    replicas.suffer(true);
    for (std::size_t founder = 0; founder < 4; ++founder) {
      const Replica& asker = replicas[founder];
      replicas->await("end of all requests", 10s,
                      [&] { return asker.outcomes.size() == asker.to_ask; });
      CHECK(std::ranges::count(asker.outcomes, Status::ok, &Replies::status) == asker.to_ask);
    }
  });
}

TEST_CASE("a member that missed multicasts is not merged back before their sender saw it go") {
  on_stack(udp_stack() + ":SEQUENCER", 3, [](Group& group) {
    group.form(3);
    group.exchange(5s);
    const TimePoint start = group.timeline().now();
    // The last member misses all while it is paused, and the second the view without it.
    group.network().filter = [&group, start](const Port& /*from*/, const Port& to,
                                             std::string_view) {
      if (to.machine == 2) return !group[2].paused();
      return group[0].view().members.size() == 3 || to.machine == 0 ||
             group.timeline().now() > start + 5500ms;
    };
    group[2].pause(4500ms);
    group[1].multicast();
    group.run_for(4400ms);
    REQUIRE(group[0].view().members.size() == 2);
    REQUIRE(group[1].view().members.size() == 3);
    group.run_for(3s);
    group.converge(10s);
    CHECK(group[1].view().joined == std::vector{group[2].id()});
    group.exchange(5s);
  });
}

TEST_CASE("a member takes nothing more from a sequencer that it has removed") {
  on_stack(udp_stack() + ":SEQUENCER", 3, [](Group& group) {
    group.form(3);
    group.exchange(5s);
    std::string tag;
    append_integer(tag, tag_of("NAKACK"));
    // The successor's views reach the last member, but its flush does not.
    group.network().filter = [tag](const Port& from, const Port& to, std::string_view frame) {
      return from.machine != 1 || to.machine != 2 || frame.find(tag) == std::string_view::npos;
    };
    const auto before = group[2].delivered();
    group[0].pause(6s);
    group[2].multicast();
    group.run_for(8s);
    REQUIRE(group[2].view().coordinator().id == group[1].id());
    CHECK(group[2].delivered() == before);
    group.network().heal();
    group.converge(10s);
    group.exchange(5s);
  });
}

}  // namespace
}  // namespace covey::sim
