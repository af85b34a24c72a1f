#include <algorithm>

#include "replica.h"

namespace covey::sim {
namespace {

void check_equal_states(Replicas& replicas) {
  for (const SimulatedMember* member : replicas->live()) {
    CAPTURE(member->self().name);
    CHECK(replicas.of(*member).current);
    CHECK(replicas.of(*member).log == replicas.of(*replicas->live().front()).log);
  }
}

TEST_CASE("joiners get the state and exactly what follows, though the provider dies") {
  for_seeds(20, [](std::uint64_t seed) {
    const bool ordered = seed % 4 < 2;
    Replicas replicas({ordered ? ":SEQUENCER:STATE_TRANSFER" : ":STATE_TRANSFER", true}, seed);
    replicas->form(3);
    replicas[0].to_send = replicas[1].to_send = 200;
    replicas.settle();
    replicas.lose(0.1);
    replicas->start();
    replicas->start();
    replicas->converge(60s);
    replicas.run_busy(replicas->timeline().up_to(150ms));
    replicas.group()[0].kill();
    replicas.run_busy(200ms);
    replicas->converge(60s);
    replicas.settle();
    if (ordered) check_equal_states(replicas);
    for (const SimulatedMember* member : replicas->live()) {
      for (const SimulatedMember* sender : replicas->live()) {
        CHECK(numbers_of(replicas.of(*member), sender->id()) ==
              all_numbers(replicas.of(*sender).sent));
      }
    }
  });
}

TEST_CASE("a large state waits for a slow joiner, and senders wait for the state") {
  Replicas replicas({":STATE_TRANSFER(backlog_bytes=100K)", true, 1000, 200'000}, 1);
  replicas->form(2);
  replicas[0].to_send = 1000;
  replicas.settle();
  const std::size_t given_before = replicas[0].parts_given;
  SimulatedMember& joiner = replicas->start();
  replicas->await("first part", 10s, [&] { return replicas[2].parts_taken > 0; });
  joiner.stall(true);
  replicas[1].to_send = 3000;
  replicas->run_for(5s);
  CHECK(replicas[0].parts_given - given_before < 25);
  CHECK(replicas[1].sent < 200);

  joiner.stall(false);
  replicas.settle();
  CHECK(replicas[2].parts_taken > 100);
  CHECK(numbers_of(replicas[2], replicas.group()[1].id()) == all_numbers(3001));
}

TEST_CASE("after a partition the smaller side takes the larger one's state") {
  Replicas replicas({":SEQUENCER:STATE_TRANSFER", true}, 2);
  replicas->form(5);
  Group& group = replicas.group();
  group.network().partition({0, 1}, {2, 3, 4});
  group.converge(30s, {&group[0], &group[1]});
  group.converge(30s, {&group[2], &group[3], &group[4]});
  replicas[0].to_send = replicas[4].to_send = 5;
  group.run_for(1s);
  group.network().heal();
  group.converge(30s);
  replicas.settle();
  check_equal_states(replicas);
  CHECK(numbers_of(replicas[0], group[4].id()) == all_numbers(6));
  CHECK(numbers_of(replicas[0], group[0].id()) == std::vector<std::uint64_t>{6});
}

TEST_CASE("a joiner that founded a group, unaware that it was admitted, gets order and state") {
  Replicas replicas({":SEQUENCER:STATE_TRANSFER", true}, 2);
  replicas->form(3);
  replicas.settle();
  Group& group = replicas.group();
  const SimulatedMember& joiner = group.start();
  group.run_for(10ms);
  group.network().partition({0, 1, 2}, {3});
  group.await("group of its own", 2s, [&] { return replicas[3].current; });
  REQUIRE(group[0].view().contains(joiner.id()));
  group.network().heal();
  group.converge(30s);
  REQUIRE(joiner.view().subgroups.empty());
  replicas.settle();
  check_equal_states(replicas);
}

TEST_CASE("after any faults all replicas of an ordered state are equal") {
  for_seeds(20, [](std::uint64_t seed) {
    Replicas replicas({":SEQUENCER:STATE_TRANSFER", true}, seed);
    replicas->form(3 + seed % 3);
    replicas.suffer(false);
    replicas.settle();
    check_equal_states(replicas);
  });
}

}  // namespace
}  // namespace covey::sim
