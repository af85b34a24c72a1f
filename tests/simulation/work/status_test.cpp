// What a node reports of stuck work, expected waits and its agents.
#include "agent_scene.h"

namespace covey::test {
namespace {

TEST_CASE("every node counts all the work that is pinned to a dead one, beyond the window") {
  Scene scene;
  scene.catalog["work"].recovery = store::Recovery::resume;
  scene.catalog["work"].steps[0].mandatory_nodes = runtime::NodeSet("n3");
  scene.settings.window = 40;
  for (const char* name : {"n1", "n2", "n3"}) scene.add(name);
  scene.time.run_for(2s);
  scene.send("n3", 150, 1h);
  scene.send("n1", 1050, 1h);
  scene.time.run_for(10s);
  CHECK(scene["n1"].scheduler.status().stuck.empty());

  scene.kill(scene["n3"]);
  scene.time.run_for(20s);
  for (int look = 0; look < 50; ++look) {
    scene.time.run_for(170ms);
    for (const char* name : {"n1", "n2"}) {
      const std::vector<StuckWork> stuck = scene[name].scheduler.status().stuck;
      REQUIRE(stuck.size() == 1);
      CHECK(stuck[0].count == 1200);
      CHECK(stuck[0].pin == "n3");
    }
  }
  scene.add("n3");
  scene.time.run_for(10s);
  CHECK(scene["n2"].scheduler.status().stuck.empty());
}

TEST_CASE("a queue that starts nothing has no expected wait") {
  Scene scene;
  scene.settings.queues.of(5).max_threads = 0;
  scene.add("n1");
  scene.add("n2");
  scene.time.run_for(2s);
  CHECK(scene.seen("n2", "n1").queues[3].expected_wait.has_value());
  CHECK(scene.seen("n2", "n1").queues[4].held == "without threads");
  std::string expected;
  SUBCASE("paused") {
    expected = "paused";
    scene["n1"].scheduler.pause(4, true);
  }
  SUBCASE("throttled") {
    expected = "throttled";
    scene["n1"].scheduler.set_throttled("memory");
  }
  scene.time.run_for(1s);
  const QueueStatus queue = scene.seen("n2", "n1").queues[3];
  CHECK(queue.held == expected);
  CHECK_FALSE(queue.expected_wait.has_value());
}

TEST_CASE("an agent's current rate follows its jobs on every node, and falls to zero") {
  AgentScene scene;
  scene.fill(400, 100ms);
  scene.join("n1");
  scene.join("n2");
  const std::int64_t ticket = scene.trigger("n1");
  scene.time.run_for(8s);
  CHECK(scene.status("n2").current_rate == doctest::Approx(20).epsilon(0.3));
  scene.await("n1", ticket);
  scene.time.run_for(6s);
  CHECK(scene.status("n2").current_rate == 0);
  CHECK(scene.status("n2").rate > 0);
}

TEST_CASE("the jobs that a dead lock holder had stay pending until they have run") {
  AgentScene scene;
  scene.fill(100, 1s);
  scene.join("n1");
  const std::int64_t ticket = scene.trigger("n1");
  scene.time.run_for(500ms);
  scene.ask("n1", {store::AgentRequest::Kind::pause});
  scene.time.run_for(200ms);
  scene.kill(scene["n1"]);
  scene.add("n1");
  CHECK(scene.status("n1").stale);
  scene.time.run_for(20s);
  CHECK_FALSE(scene.status("n1").stale);
  CHECK(scene.status("n1").pending == 100);
  CHECK(scene.status("n1").current_rate == 0);
  scene.ask("n1", {store::AgentRequest::Kind::resume});
  scene.time.run_for(500ms);
  CHECK(scene.status("n1").pending == 100);
  CHECK(scene.await("n1", ticket).pending == 0);
}

}  // namespace
}  // namespace covey::test
