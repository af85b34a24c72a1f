#include "agent_scene.h"
#include "runtime/environment_fault.h"

namespace covey::test {
namespace {

TEST_CASE("a draining lock holder gives the lock up although a job and a step go on") {
  AgentScene scene;
  scene.fill(50, 50ms);
  scene.set_row(1, 20s);
  scene.agent().threads = 0;
  sim::Node& first = scene.join("a");
  scene.send("a", 1, 10min);
  scene.agent().threads = 1;
  scene.join("b");
  const std::int64_t ticket = scene.trigger("b");
  scene.time.run_for(1s);
  first.scheduler.drain();
  CHECK(scene.await("b", ticket, 2min).holder == "b");
  CHECK(first.process->alive);
}

TEST_CASE("a drained node gives back the batches that still arrive, while its step goes on") {
  AgentScene scene;
  scene.fill(40, 1ms);
  scene.agent().buffer = 2;
  scene.agent().retry_delay = 100ms;
  scene.on_job = [](const Criteria&, const Job& job) {
    if (job.attempt == 1) throw Error("not yet");
  };
  scene.join("a");
  scene.agent().threads = 16;
  sim::Node& worker = scene.join("b");
  scene.send("b", 1, 10min);
  const std::int64_t ticket = scene.trigger("a");
  REQUIRE(scene.run_until([&] { return scene.status("b").done_here > 0; }));
  worker.scheduler.drain();
  CHECK(scene.await("a", ticket, 2min).done == 40);
  CHECK(worker.process->alive);
}

TEST_CASE("many idle agents make one store call at a time, and do not stall a busy one") {
  AgentScene scene;
  scene.store_delay = 10ms;
  scene.fill(100, 10ms);
  for (int number = 0; number < 300; ++number) {
    agents::AgentSettings idle = scene.agent();
    idle.id = fmt::format("idle{}", number);
    scene.agents.push_back(std::move(idle));
  }
  const sim::Node& node = scene.join("a");
  CHECK(scene.pass("a").done == 100);
  CHECK(node.most_unordered_calls == 1);
}

TEST_CASE("on a slow store, agents make two calls at a time and no more") {
  AgentScene scene;
  scene.store_delay = 150ms;
  scene.fill(10, 1ms);
  for (const char* id : {"idle1", "idle2", "idle3"}) {
    agents::AgentSettings idle = scene.agent();
    idle.id = id;
    scene.agents.push_back(std::move(idle));
  }
  const sim::Node& node = scene.join("a");
  CHECK(scene.pass("a").done == 10);
  CHECK(node.most_unordered_calls == 2);
}

TEST_CASE("a node that cannot start jobs says why, uses up no attempt, and leaves them to others") {
  AgentScene scene;
  SUBCASE("group") scene.agent().queue = "group";
  SUBCASE("store") scene.agent().queue = "store";
  SUBCASE("broker") scene.agent().queue = "amqp://broker";
  scene.agent().max_attempts = 1;
  scene.fill(20, 1ms);
  scene.on_job = [](const Criteria& criteria, const Job&) {
    if (criteria.node == "a") throw runtime::EnvironmentFault("too many open files");
  };
  scene.join("a");
  const std::int64_t ticket = scene.trigger("a");
  scene.time.run_for(1min);
  CHECK(scene.status("a").error.ends_with("too many open files"));
  CHECK(scene.logged("a", "too many open files") == 1);
  scene.join("b");
  CHECK(scene.await("a", ticket).done == 20);
  scene.time.run_for(1s);
  CHECK(scene.status("a").error.empty());
}

TEST_CASE("getJobs waits for its database however long that is away") {
  AgentScene scene;
  scene.fill(3, 1ms);
  bool away = true;
  scene.agent().code.get_jobs = [&, real = scene.agent().code.get_jobs](auto&&... arguments) {
    if (away) throw store::Unreachable("refused");
    return real(arguments...);
  };
  scene.join("a");
  const std::int64_t ticket = scene.trigger("a");
  scene.time.run_for(30min);
  CHECK(scene.status("a").error == "getJobs waits for its database: refused");
  away = false;
  CHECK(scene.await("a", ticket).done == 3);
}

}  // namespace
}  // namespace covey::test
