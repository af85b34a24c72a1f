#include "scene.h"
#include "scheduler/recovery/control.h"

namespace covey::test {
namespace {

using scheduler::PeerMessage;

TEST_CASE("a handoff that is accepted but whose answer is lost starts the process once") {
  Scene scene;
  scene.settings.threads = 1;
  scene.start(2);
  int lost = 0;
  scene.loses = [&](auto&, auto&, const PeerMessage& message) {
    return is<scheduler::OfferReply>(message) && lost++ == 0;
  };
  scene.send("n1", 10, 1s);
  scene.finish();
  CHECK(scene.counters("n1").offers_timed_out == 1);
  CHECK(scene.starts_by_node()["n2"] > 0);
}

TEST_CASE("a handoff whose go is lost is found in the store") {
  Scene scene;
  scene.start(2);
  scene.loses = [](auto&, auto&, const PeerMessage& message) { return is<scheduler::Go>(message); };
  scene.send("n1", 40, 1s);
  scene.finish();
  CHECK(scene.counters("n2").received == 0);
  CHECK(scene.starts_by_node()["n2"] > 0);
}

TEST_CASE("with the distribution port blocked, work runs locally and the peer is tried ever less") {
  Scene scene;
  scene.settings.threads = 1;
  scene.start(2);
  std::vector<TimePoint> tries;
  scene.loses = [&](auto&, auto&, const PeerMessage& message) {
    const bool fresh = tries.empty() || scene.time.now() - tries.back() > 2s;
    if (is<scheduler::Offer>(message) && fresh) tries.push_back(scene.time.now());
    return true;
  };
  scene.send("n1", 120, 1s);
  scene.time.run_for(1min);
  CHECK(scene.seen("n1", "n2").state == NodeState::suspect);
  CHECK(scene.starts_by_node()["n1"] >= 59);
  REQUIRE(tries.size() >= 5);
  CHECK(tries.size() <= 7);
  CHECK(tries[4] - tries[3] > tries[3] - tries[2]);
  CHECK(tries[3] - tries[2] > tries[1] - tries[0]);
  scene.loses = nullptr;
  scene.finish();
  CHECK(scene.starts_by_node()["n2"] > 0);
}

TEST_CASE("15 busy nodes that see one idle node on figures 5 s old do not bury it") {
  Scene scene;
  scene.settings.threads = 1;
  SUBCASE("by depth") {}
  SUBCASE("by weight") {
    scene.settings.by_weight = true;
  }
  scene.load_delay = 5s;
  scene.start(16);
  for (int number = 1; number <= 15; ++number) scene.send("n" + std::to_string(number), 20, 1s);
  std::int64_t deepest = 0;
  scene.run_until([&] {
    deepest = std::max(deepest, scene["n16"].scheduler.depth(4));
    return scene.count(State::waiting) == 0;
  });
  scene.finish();
  CHECK(deepest > 0);
  CHECK(deepest <= 20);
}

TEST_CASE("loads of 1 and 0 move nothing back and forth") {
  for (const bool by_weight : {false, true}) {
    Scene scene;
    scene.settings.by_weight = by_weight;
    scene.settings.threads = 1;
    scene.settings.threshold = 1;
    scene.settings.switch_interval = {};
    scene.start(2);
    for (int round = 0; round < 10; ++round) {
      scene.send("n1", 1, 1s);
      scene.time.run_for(2s);
    }
    CHECK(scene.moves() == 0);
    scene.send("n1", 3, 10s);
    scene.finish();
    CHECK(scene.moves() <= 2);
  }
}

TEST_CASE("a peer that refuses is suspect until its next announcement") {
  Scene scene;
  scene.settings.threads = 1;
  scene.load_delay = 1s;
  scene.start(2);
  scene["n2"].scheduler.pause(4, true);
  scene.send("n1", 10, 1s);
  scene.time.run_for(100ms);
  CHECK(scene.counters("n1").offers_refused == 1);
  CHECK(scene.seen("n1", "n2").state == NodeState::suspect);
  scene["n2"].scheduler.pause(4, false);
  scene.finish();
  CHECK(scene.starts_by_node()["n2"] > 0);
}

TEST_CASE("a drain finishes the running steps and hands the rest over") {
  Scene scene;
  scene.settings.threshold = 100;
  scene.define("work", 3);
  scene.start(2);
  scene.send("n1", 30, 1s);
  scene.time.run_for(1500ms);
  scene["n1"].scheduler.drain();
  CHECK(scene.run_until([&] { return !scene["n1"].process->alive; }, 1s));
  scene.finish(3);
  CHECK(scene.starts_by_node()["n1"] == 8);
}

TEST_CASE("a dead node's waiting work runs elsewhere within 10 s") {
  Scene scene;
  scene.settings.threshold = 100;
  scene.start(2);
  scene.send("n1", 30, 1s);
  scene.time.run_for(500ms);
  scene.kill(scene["n1"]);
  CHECK(scene.run_until([&] { return scene.counters("n2").started > 0; }, 10s));
  REQUIRE(scene.run_out());
  CHECK(scene.count(State::interrupted) == 4);
  CHECK(scene.count(State::completed) == 26);
}

TEST_CASE("a start that its node hears of after a takeover does not run") {
  Scene scene;
  scene.start(2);
  scene.store_delay = 100ms;
  const InstanceId id = scene.send("n1", 1, 1s).front();
  REQUIRE(scene.run_until([&] { return scene.row(id).state == State::running; }));
  scene["n1"].process->paused = true;
  REQUIRE(scene.run_until([&] { return scene.row(id).state == State::interrupted; }));
  scene.time.resume(scene["n1"].process);
  scene.time.run_for(5s);
  CHECK(scene.records.at(id).starts.empty());
  CHECK(scene["n1"].scheduler.instances_in_memory() == 0);
}

TEST_CASE("without a shared store, a peer's late reports do not undo a termination") {
  Scene scene;
  scene.settings.store_outlives_node = false;
  scene.define("work", 3).steps[0].preferred_nodes = runtime::NodeSet("n2");
  scene.start(2);
  scene.message_delay = 500ms;
  const InstanceId id = scene.send("n1", 1, 100ms).front();
  REQUIRE(scene.run_until([&] { return scene.counters("n2").started == 1; }));
  store::Store& home = *scene["n1"].store;
  store::Transaction transaction{
      .changes = {*scheduler::control(*home.find(id), scheduler::Action::terminate, "n1")}};
  home.commit(transaction);
  scene.time.run_for(5s);
  CHECK(home.find(id)->state == State::terminated);
  CHECK(scene["n2"].scheduler.instances_in_memory() == 0);
}

TEST_CASE("malformed messages are counted and change nothing") {
  Scene scene;
  scene.start(2);
  scheduler::Scheduler& own = scene["n1"].scheduler;
  own.on_announcement("n2", "\xff\xff");
  own.on_message("n2", "");
  own.on_message("n2", encode(scheduler::Offer{1, false, {{.queue = 10}}}));
  CHECK(own.counters().malformed == 3);
  scene.send("n1", 20, 100ms);
  scene.finish();
}

TEST_CASE("one seed gives one run") {
  const auto run = [] {
    Scene scene(7);
    scene.start(4);
    for (int round = 0; round < 50; ++round) {
      scene.send("n1", 4, scene.time.up_to(400ms));
      scene.time.run_for(scene.time.up_to(50ms));
    }
    scene.finish();
    return std::tuple(scene.time.now(), scene.moves(), scene.starts_by_node());
  };
  CHECK((run() == run()));
}

}  // namespace
}  // namespace covey::test
