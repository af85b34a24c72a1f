#include "scene.h"
#include "scheduler/queues/policies.h"

namespace covey::test {
namespace {

/// One node, with a process `qN` for each queue.
struct Queues : Scene {
  explicit Queues(int threads) {
    settings.threads = threads;
    for (int number = 1; number <= queue_count; ++number) {
      define("q" + std::to_string(number)).queue = number;
    }
  }
  int running(int number) { return queue("n1", number).running; }
};

TEST_CASE("16 threads at 70/30 with the second capped at 4: 16 alone, then 12 and 4") {
  Queues scene(16);
  scene.settings.queues.of(1).allocation = 70;
  scene.settings.queues.of(2) = {.allocation = 30, .max_threads = 4};
  scene.start(1);
  scene.send("n1", 200, 1s, "q1");
  scene.time.run_for(500ms);
  CHECK(scene.running(1) == 16);
  scene.send("n1", 200, 1s, "q2");
  for (int second = 0; second < 5; ++second) {
    scene.time.run_for(1s);
    CHECK(scene.running(1) == 12);
    CHECK(scene.running(2) == 4);
  }
}

TEST_CASE("shares hold over time on a single thread") {
  Queues scene(1);
  scene.settings.queues.of(1).allocation = 75;
  scene.settings.queues.of(2).allocation = 25;
  scene.start(1);
  scene.send("n1", 200, 50ms, "q1");
  scene.send("n1", 200, 50ms, "q2");
  REQUIRE(scene.run_until([&] { return scene.counters("n1").started >= 100; }));
  CHECK(std::abs(200 - scene.queue("n1", 1).waiting - 75) <= 3);
}

TEST_CASE("MinPoolSize keeps threads free for its queue") {
  Queues scene(4);
  scene.settings.queues.of(9).min_threads = 1;
  scene.start(1);
  scene.send("n1", 20, 10s, "q1");
  scene.time.run_for(100ms);
  CHECK(scene.running(1) == 3);
  scene.send("n1", 1, 10s, "q9");
  scene.time.run_for(100ms);
  CHECK(scene.running(9) == 1);
}

TEST_CASE("StealThreads uses the idle threads of other queues, if they allow it") {
  Queues scene(6);
  scene.settings.queues.of(1).steals_threads = true;
  scene.settings.queues.of(8) = {.min_threads = 1, .allows_stealing = false};
  scene.settings.queues.of(9).min_threads = 2;
  scene.define("q1", 20).queue = 1;
  scene.start(1);
  scene.send("n1", 50, 100ms, "q1");
  scene.time.run_for(50ms);
  CHECK(scene.running(1) == 5);
  SUBCASE("and gives them back after one step") {
    scene.send("n1", 5, 10s, "q9");
    scene.time.run_for(100ms);
    CHECK(scene.running(9) == 2);
    CHECK(scene.running(1) == 3);
  }
  SUBCASE("and keeps no third queue from its share") {
    scene.send("n1", 50, 10s, "q2");
    scene.time.run_for(3s);
    CHECK(scene.running(2) >= 2);
    CHECK(scene.running(1) + scene.running(2) == 5);
  }
}

TEST_CASE("two queues whose threads were stolen each get the next that is free") {
  Queues scene(4);
  scene.settings.queues.of(1).steals_threads = true;
  scene.settings.queues.of(8).min_threads = scene.settings.queues.of(9).min_threads = 2;
  scene.start(1);
  scene.send("n1", 3, 1min, "q1");
  scene.send("n1", 1, 1s, "q1");
  scene.time.run_for(100ms);
  for (const char* process : {"q1", "q8", "q9"}) scene.send("n1", 2, 1min, process);
  scene.time.run_for(1s);
  CHECK(scene.running(8) + scene.running(9) == 1);
}

TEST_CASE("InitialCycles shortens only the first cycle, and only for others who wait") {
  Scene scene;
  scene.settings.threads = 1;
  scene.settings.queues.of(4).first_cycle_steps = 2;
  scene.define("long", 6);
  SUBCASE("saving each step") {}
  SUBCASE("saving at the ends") {
    scene.catalog["long"].save_each_step = false;
  }
  scene.start(1);
  scene.send("n1", 1, 100ms, "long");
  scene.finish(6);
  CHECK(scene.counters("n1").started == 1);
  const std::vector<InstanceId> ids = scene.send("n1", 3, 100ms, "long");
  scene.finish(6);
  CHECK(scene.counters("n1").started == 7);
  CHECK(scene.records[ids[0]].starts[1].time < scene.first_start(ids[1]).time);
  CHECK(scene.records[ids[0]].starts[2].time > scene.first_start(ids[1]).time);
}

TEST_CASE("MaxWaitTime gives a thread to a queue without a share") {
  Queues scene(1);
  scene.settings.queues.of(2) = {.allocation = 0, .max_wait = 2s};
  scene.start(1);
  scene.send("n1", 100, 100ms, "q1");
  const InstanceId starved = scene.send("n1", 1, 100ms, "q2").front();
  scene.finish();
  const Duration waited = scene.first_start(starved).time - scene.records[starved].submitted;
  CHECK(waited > 2s);
  CHECK(waited < 2200ms);
}

TEST_CASE("the basic policy serves all queues in order of arrival") {
  Queues scene(1);
  scene.settings.policy = scheduler::builtin_policy(
      "com.sterlingcommerce.woodstock.workflow.queue.BasicSchedulingPolicy");
  scene.settings.queues.of(1).allocation = 1000;
  scene.start(1);
  std::vector<InstanceId> ids;
  for (const char* process : {"q5", "q9", "q2", "q1", "q9", "q1"}) {
    ids.push_back(scene.send("n1", 1, 1s, process).front());
    scene.time.run_for(10ms);
  }
  scene.finish();
  CHECK(std::ranges::is_sorted(ids, {}, [&](InstanceId id) { return scene.first_start(id).time; }));
}

TEST_CASE("a user's policy decides, and one that throws is reported once and loses nothing") {
  struct HighestFirst : SchedulingPolicy {
    int failures = 5;
    int next_queue(std::span<const QueueState> queues, int /*max_threads*/) override {
      if (--failures > 0) throw std::runtime_error("not yet");
      if (failures == 0) throw 0;
      return std::find_if(queues.rbegin(), queues.rend(), [](auto& q) { return q.eligible; })
          ->number;
    }
  };
  Queues scene(1);
  scene.settings.policy = std::make_shared<HighestFirst>();
  scene.start(1);
  const InstanceId low = scene.send("n1", 1, 1s, "q1").front();
  const InstanceId high = scene.send("n1", 3, 1s, "q8").back();
  scene.finish();
  CHECK(scene.first_start(high).time < scene.first_start(low).time);
  CHECK(scene.logged("n1", "not yet") == 1);
}

TEST_CASE("a process gives up its thread at the end of its cycle") {
  Scene scene;
  scene.settings.threads = 1;
  scene.define("long", 6);
  int steps_before_yield = 6;
  SUBCASE("never, by default") {}
  SUBCASE("by steps") {
    scene.settings.queues.of(4).cycle_steps = steps_before_yield = 2;
  }
  SUBCASE("by time") {
    scene.settings.queues.of(4).cycle_time = 250ms;
    steps_before_yield = 3;
  }
  scene.start(1);
  const std::vector<InstanceId> ids = scene.send("n1", 2, 100ms, "long");
  scene.finish(6);
  const auto earlier = [&](auto& start) { return start.time < scene.first_start(ids[1]).time; };
  CHECK(std::ranges::count_if(scene.records[ids[0]].starts, earlier) == steps_before_yield);
}

TEST_CASE("a full queue refuses room, and gives it again") {
  Queues scene(1);
  scene.settings.queues.of(1).depth = 5;
  scene.start(1);
  scene.send("n1", 6, 1s, "q1");
  scene.time.run_for(100ms);
  scheduler::PerQueue<std::int64_t> one;
  one.of(1) = 1;
  CHECK(scene["n1"].scheduler.reserve(one) == 1);
  scene.time.run_for(1s);
  CHECK(scene["n1"].scheduler.reserve(one) == 0);
  CHECK(scene["n1"].scheduler.reserve(one) == 1);
}

TEST_CASE("memory holds a window of a backlog, which runs in order") {
  Scene scene;
  scene.settings.threads = 1;
  scene.settings.window = 32;
  scene.start(1);
  std::vector<InstanceId> ids = scene.send("n1", 1000, 1ms);
  scene.time.run_for(1ms);
  CHECK(scene["n1"].scheduler.depth(4) >= 998);
  std::size_t most = 0;
  REQUIRE(scene.run_until([&] {
    most = std::max(most, scene["n1"].scheduler.instances_in_memory());
    if (ids.size() < 1050) ids.push_back(scene.send("n1", 1, 1ms).front());
    return scene.counters("n1").completed == 1050;
  }));
  CHECK(most <= 34);
  scene.finish();
  CHECK(std::ranges::is_sorted(ids, {}, [&](InstanceId id) { return scene.first_start(id).time; }));
}

TEST_CASE("a paused queue starts nothing while the others go on, and threads change at once") {
  Queues scene(2);
  scene.start(1);
  scheduler::Scheduler& own = scene["n1"].scheduler;
  own.pause(1, true);
  scene.send("n1", 10, 10s, "q1");
  scene.send("n1", 3, 10s, "q2");
  scheduler::Settings more = scene.settings;
  more.threads = 5;
  own.retune(more);
  scene.time.run_for(1s);
  CHECK(scene.running(1) == 0);
  CHECK(scene.running(2) == 3);
  own.pause(1, false);
  scene.time.run_for(100ms);
  CHECK(scene.running(1) == 2);
  scene.finish();
}

}  // namespace
}  // namespace covey::test
