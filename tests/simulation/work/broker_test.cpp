#include "agent_scene.h"

namespace covey::test {
namespace {

constexpr const char* broker_url = "amqp://broker";

TEST_CASE("the jobs of a purged queue are posted again, and each runs once") {
  AgentScene scene(broker_url);
  scene.fill(60, 100ms);
  SUBCASE("the last page") scene.agent().buffer = 100;
  SUBCASE("with pages to follow") scene.agent().buffer = 10;
  scene.join("a");
  scene.join("b");
  const std::int64_t ticket = scene.trigger("a");
  scene.time.run_for(1s);
  REQUIRE(scene.broker->size() > 0);
  scene.broker->purge();
  const AgentStatus status = scene.await("a", ticket);
  CHECK(status.error.empty());
  CHECK(scene.run_counts() == RunCounts{{1, 60}});
  CHECK(scene.logged("a", "posted again") > 0);
}

TEST_CASE("jobs that wait in the broker behind slow ones are not posted again") {
  AgentScene scene(broker_url);
  scene.fill(10, 30s);
  scene.join("a");
  scene.join("b");
  CHECK(scene.pass("a").done == 10);
  CHECK(scene.logged("a", "posted again") == 0);
  CHECK(scene.broker->size() == 0);
}

TEST_CASE("a node that is throttled again and again adds no deliveries to a message") {
  AgentScene scene(broker_url);
  scene.fill(300, 5ms);
  scene.agent().threads = 2;
  sim::Node& node = scene.join("a");
  const std::int64_t ticket = scene.trigger("a");
  for (int round = 0; round < 50; ++round) {
    scene.time.run_for(15ms);
    node.scheduler.set_throttled("simulated");
    scene.time.run_for(100ms);
    node.scheduler.set_throttled({});
  }
  scene.await("a", ticket);
  CHECK(scene.run_counts() == RunCounts{{1, 300}});
  CHECK(scene.broker->most_deliveries == 1);
}

TEST_CASE("a queue that holds less than a page carries every job once") {
  AgentScene scene(broker_url);
  scene.fill(100, 1ms);
  scene.broker->capacity = 7;
  scene.join("a");
  CHECK(scene.pass("a").error.empty());
  CHECK(scene.run_counts() == RunCounts{{1, 100}});
}

TEST_CASE("a job that kills its nodes becomes a dead letter, and no other does") {
  AgentScene scene;
  SUBCASE("group") scene.agent().queue = "group";
  SUBCASE("broker") scene.agent().queue = broker_url;
  scene.fill(200, 1ms);
  scene.on_job = [&](const Criteria& criteria, const Job& job) {
    if (job.key == AgentScene::key(100)) scene.kill(scene[criteria.node]);
  };
  scene.agent().threads = 0;
  scene.join("a");
  scene.agent().threads = 1;
  const std::int64_t ticket = scene.trigger("a");
  int workers = 0;
  REQUIRE(scene.run_until([&] {
    if (workers == 0 || !scene[fmt::format("w{}", workers)].process->alive)
      scene.add(fmt::format("w{}", ++workers));
    return scene.status("a").served >= ticket;
  }));
  const auto letters = scene.ask("a", {store::AgentRequest::Kind::list_letters, "", 10}).letters;
  REQUIRE(letters.size() == 1);
  CHECK(letters[0].key == AgentScene::key(100));
  CHECK(scene.status("a").done == 199);
  CHECK(workers <= 5);
}

TEST_CASE("a job that kills the lock holder's own node becomes a dead letter too") {
  AgentScene scene;
  SUBCASE("group") scene.agent().queue = "group";
  SUBCASE("broker") scene.agent().queue = broker_url;
  scene.agent().threads = 4;
  scene.agent().buffer = 50;
  scene.fill(600, 2ms);
  const std::set<std::string> lethal{AgentScene::key(100), AgentScene::key(105)};
  scene.on_job = [&](const Criteria& criteria, const Job& job) {
    if (lethal.contains(job.key)) scene.kill(scene[criteria.node]);
  };
  scene.join("a");
  const std::int64_t ticket = scene.trigger("a");
  REQUIRE(scene.run_until(
      [&] {
        if (!scene["a"].process->alive) scene.add("a");
        return scene.status("a").served >= ticket;
      },
      10min));
  std::set<std::string> dead;
  for (const auto& letter :
       scene.ask("a", {store::AgentRequest::Kind::list_letters, "", 10}).letters)
    dead.insert(letter.key);
  CHECK(dead == lethal);
  CHECK(scene.job_runs.size() == 598);
  CHECK(scene.nodes().size() <= 13);
}

TEST_CASE("crashes at different places of a pass do not slow the next lock holder down") {
  AgentScene scene;
  scene.fill(100, 100ms);
  scene.join("a");
  const std::int64_t ticket = scene.trigger("a");
  for (int crash = 0; crash < 4; ++crash) {
    const std::size_t before = scene.job_runs.size();
    REQUIRE(scene.run_until([&] { return scene.job_runs.size() > before + 10; }));
    CHECK(scene.logged("a", "one job at a time") == 0);
    scene.kill(scene["a"]);
    scene.add("a");
  }
  CHECK(scene.await("a", ticket).failed == 0);
}

TEST_CASE("an outage of the broker is shown while it lasts, and no longer") {
  AgentScene scene(broker_url);
  scene.fill(1, 1min);
  scene.agent().threads = 2;
  scene.join("a");
  SUBCASE("between passes") {}
  SUBCASE("while the last job runs") scene.trigger("a");
  scene.time.run_for(1s);
  scene.broker->set_up(false);
  scene.time.run_for(3s);
  CHECK(scene.status("a").error == "the simulated broker is away");
  scene.broker->set_up(true);
  scene.time.run_for(3s);
  CHECK(scene.status("a").error.empty());
}

TEST_CASE("jobs that never arrive are reported, and do not flood the queue") {
  AgentScene scene(broker_url);
  scene.fill(100, 1ms);
  scene.broker->discards = true;
  scene.join("a");
  const std::int64_t ticket = scene.trigger("a");
  scene.time.run_for(5min);
  CHECK(scene.status("a").error.find("do not reach a") != std::string::npos);
  CHECK(scene.broker->accepted < 120);
  scene.broker->discards = false;
  CHECK(scene.await("a", ticket).error.empty());
}

}  // namespace
}  // namespace covey::test
