#include "agent_scene.h"

namespace covey::test {
namespace {

bool mentions(const std::string& text, std::string_view words) {
  return text.find(words) != std::string::npos;
}

/// A window that opens two minutes from now, and lasts for two.
throttling::WindowSettings window_soon(TimePoint now) {
  const auto clock = [&](int minutes_ahead) {
    const auto minute = (now.time_since_epoch() / 1min + minutes_ahead) % (24 * 60);
    return fmt::format("{:02}:{:02}", minute / 60, minute % 60);
  };
  return {.accept = clock(2) + "-" + clock(4), .zone = "UTC"};
}

TEST_CASE("an agent whose nodes are all throttled says so on each, with their reasons") {
  AgentScene scene;
  scene.fill(100, 100ms);
  sim::Node& a = scene.join("a");
  sim::Node& b = scene.join("b");
  scene.agent().threads = 0;
  scene.join("watcher");
  const std::int64_t ticket = scene.trigger("a");
  a.scheduler.set_throttled("closed until Mon 08:00");
  scene.time.run_for(1s);
  CHECK(scene.status("a").state == "running");

  b.scheduler.set_throttled("out of memory");
  scene.time.run_for(5s);
  for (const char* name : {"a", "b", "watcher"}) {
    const AgentStatus status = scene.status(name);
    CHECK(status.state == "throttled");
    CHECK(status.throttled == "a: closed until Mon 08:00; b: out of memory");
    CHECK(status.error.empty());
  }
  b.scheduler.set_throttled({});
  CHECK(scene.await("a", ticket).throttled.empty());
  CHECK(scene.run_counts() == RunCounts{{1, 100}});
}

TEST_CASE("an agent is throttled once the last node that took its jobs has gone") {
  AgentScene scene;
  scene.join("a").scheduler.set_throttled("simulated");
  sim::Node& b = scene.join("b");
  CHECK(scene.status("a").throttled.empty());
  scene.kill(b);
  CHECK(scene.run_until([&] { return scene.status("a").throttled == "a: simulated"; }));
  CHECK(scene.status("a").state == "idle");
}

TEST_CASE("an agent fetches and runs jobs only within its windows, and goes on in the next") {
  AgentScene scene;
  SUBCASE("group") scene.agent().queue = "group";
  SUBCASE("store") scene.agent().queue = "store";
  SUBCASE("broker") scene.agent().queue = "amqp://broker";
  scene.agent().threads = 0;
  scene.agent().buffer = 5;
  scene.fill(30, 10s);
  scene.join("fetcher");
  scene.agent().windows = window_soon(scene.time.now());
  scene.agent().threads = 1;
  scene.join("a");
  const std::int64_t ticket = scene.trigger("a");
  scene.time.run_for(50s);
  CHECK(scene.status("a").passes == 0);
  CHECK(scene.status("fetcher").state == "throttled");
  CHECK(mentions(scene.status("fetcher").throttled, "a: the agent's windows: closed until"));

  scene.time.run_for(4min);
  const std::int64_t done = scene.status("a").done;
  CHECK((done >= 12 && done <= 13));
  scene.time.run_for(1min);
  CHECK(scene.status("a").done == done);
  CHECK(scene.status("a").state == "throttled");

  scene.agent().windows.reset();
  scene.join("b");
  scene.await("a", ticket);
  CHECK(scene.run_counts() == RunCounts{{1, 30}});
  CHECK(scene["a"].machines.agents.find("work").status().done_here == done);
}

TEST_CASE("a pinned agent fetches and runs only on its nodes, and fails over among them") {
  AgentScene scene;
  SUBCASE("group") scene.agent().queue = "group";
  SUBCASE("store") scene.agent().queue = "store";
  SUBCASE("broker") scene.agent().queue = "amqp://broker";
  scene.agent().nodes = runtime::NodeSet("b, site:lon");
  scene.fill(100, 100ms);
  scene.add("outsider");
  scene.time.run_for(10s);
  CHECK(scene.status("outsider").holder.empty());
  CHECK(mentions(scene.status("outsider").error, "agent.work.nodes"));

  sim::Node& b = scene.join("b");
  scene.settings.site = "lon";
  scene.join("c");
  CHECK(scene["outsider"].machines.agents.warnings().empty());
  const std::int64_t ticket = scene.trigger("outsider");
  scene.time.run_for(1s);
  scene.kill(b);
  const AgentStatus status = scene.await("outsider", ticket);
  CHECK(status.holder == "c");
  CHECK(status.error.empty());
  CHECK(status.done_here == 0);
  CHECK(scene.job_runs.size() == 100);
}

TEST_CASE("every node names an agent's pin that no node matches") {
  AgentScene scene;
  scene.agent().nodes = runtime::NodeSet("alpha, Bravo");
  scene.join("alpha");
  scene.join("bravo");
  for (const char* name : {"alpha", "bravo"}) {
    const std::vector<std::string> warnings = scene[name].machines.agents.warnings();
    REQUIRE(warnings.size() == 1);
    CHECK(mentions(warnings[0], "'Bravo'"));
    CHECK(mentions(warnings[0], "'bravo'"));
  }
}

TEST_CASE("with memory stores the oldest node fetches for a pinned agent, and says so") {
  AgentScene scene;
  scene.settings.store_outlives_node = false;
  scene.agent().nodes = runtime::NodeSet("b");
  scene.fill(10, 1ms);
  scene.join("a");
  scene.join("b");
  CHECK(scene.pass("a").done_here == 0);
  CHECK(scene.status("b").done_here == 10);
  CHECK(scene.logged("a", "not among the agent's nodes") == 1);
}

}  // namespace
}  // namespace covey::test
