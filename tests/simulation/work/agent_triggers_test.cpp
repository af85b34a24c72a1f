#include "agent_scene.h"

namespace covey::test {
namespace {

constexpr const char* trigger_broker = "amqp://broker";

TEST_CASE("a node that starts triggers the agent, unless a pass is under way") {
  AgentScene scene;
  SUBCASE("a shared store") {}
  SUBCASE("memory stores") scene.settings.store_outlives_node = false;
  scene.fill(1, 1ms);
  scene.agent().trigger_on_start = true;
  scene.join("a");
  scene.time.run_for(10s);
  CHECK(scene.status("a").passes == 1);
  scene.join("b");
  scene.time.run_for(10s);
  CHECK(scene.status("a").passes == 2);

  scene.fill(20, 1s);
  const std::int64_t ticket = scene.trigger("a");
  scene.time.run_for(1s);
  scene.join("c");
  scene.await("a", ticket);
  scene.time.run_for(1min);
  CHECK(scene.status("a").passes == 3);

  scene.agent().trigger_on_start = false;
  scene.join("d");
  scene.time.run_for(1min);
  CHECK(scene.status("a").passes == 3);
}

TEST_CASE("a node that starts just as the lock holder dies still triggers the agent") {
  AgentScene scene;
  scene.fill(1, 1ms);
  scene.kill(scene.join("a"));
  scene.agent().trigger_on_start = true;
  scene.add("b");
  scene.time.run_for(1min);
  CHECK(scene.status("b").passes == 1);
}

TEST_CASE("a getJobs message starts a pass, whichever node has the threads") {
  AgentScene scene(trigger_broker);
  scene.fill(5, 1ms);
  SUBCASE("the lock holder has threads") {}
  SUBCASE("it only fetches") scene.agent().threads = 0;
  scene.join("a");
  scene.agent().threads = 1;
  scene.join("b");
  for (const std::int64_t ticket : {1, 2}) {
    scene.broker->post("getJobs\n");
    CHECK(scene.await("b", ticket, 5s).done == 5);
  }
  scene.time.run_for(1min);
  CHECK(scene.status("a").passes == 2);
  CHECK(scene.broker->size() == 0);
}

TEST_CASE("getJobs messages during a pass cause one more, and stop nothing") {
  AgentScene scene(trigger_broker);
  scene.fill(10, 200ms);
  scene.agent().buffer = 4;
  scene.join("a");
  scene.trigger("a");
  scene.time.run_for(100ms);
  for (int i = 0; i < 3; ++i) scene.broker->post("getJobs");
  CHECK(scene.await("a", 4).error.empty());
  CHECK(scene.run_counts() == RunCounts{{2, 10}});
}

TEST_CASE("a getJobs message outlasts the store's outage and its reader's death") {
  AgentScene scene(trigger_broker);
  scene.fill(1, 1ms);
  sim::Node& reader = scene.join("a");
  scene.store_up = false;
  scene.broker->post("getJobs");
  REQUIRE(scene.run_until([&] { return scene.broker->size() == 0; }));
  scene.kill(reader);
  scene.store_up = true;
  scene.join("b");
  CHECK(scene.await("b", 1).done == 1);
}

TEST_CASE("Sterling's message triggers a pass, and its criteria are reported as ignored") {
  AgentScene scene(trigger_broker);
  scene.fill(1, 1ms);
  scene.join("a");
  scene.broker->post(R"(<?xml version="1.0"?><Message FlowName="PURGE"><AgentDetails>
      <MessageXml Action="Get" OrganizationCode="EAST" Group=""/></AgentDetails></Message>)");
  CHECK(scene.await("a", 1).done == 1);
  CHECK(scene.logged("a", "are ignored (OrganizationCode)") == 1);
}

TEST_CASE("between passes another application's message is read once, left and reported") {
  AgentScene scene(trigger_broker);
  std::string body;
  SUBCASE("text") body = "order 7";
  SUBCASE("Sterling's job") body = R"(<Message><MessageXml Action="Execute"/></Message>)";
  SUBCASE("Sterling's next page") {
    body = R"(<Message><MessageXml Action="Get"/><LastMessage><Row/></LastMessage></Message>)";
  }
  scene.join("a");
  scene.broker->post(body);
  scene.time.run_for(1min);
  CHECK(scene.status("a").error.find("not this agent's") != std::string::npos);
  CHECK(scene.status("a").passes == 0);
  CHECK(scene.broker->size() == 1);
  CHECK(scene.broker->most_deliveries == 1);
}

TEST_CASE("a lock holder that waits for a getJobs message drains at once") {
  AgentScene scene(trigger_broker);
  sim::Node& node = scene.join("a");
  node.scheduler.drain();
  CHECK(scene.run_until([&] { return !node.process->alive; }, 1s));
}

}  // namespace
}  // namespace covey::test
