#include "agent_scene.h"

namespace covey::test {
namespace {

using Kind = store::AgentRequest::Kind;

/// Two nodes, after a pass over 40 records in which every tenth has become a dead letter.
struct Letters : AgentScene {
  Letters() {
    SUBCASE("group") agent().queue = "group";
    SUBCASE("store") agent().queue = "store";
    SUBCASE("broker") agent().queue = "amqp://broker";
    SUBCASE("memory stores") settings.store_outlives_node = false;
    agent().buffer = 7;
    agent().max_attempts = 1;
    fill(40, 1ms);
    on_job = [](const Criteria&, const Job& job) {
      if (job.key.ends_with('0')) throw Error("bad");
    };
    join("a");
    join("b");
    REQUIRE(pass("b").dead_letters == 4);
    on_job = [this](const Criteria&, const Job& job) { ran.push_back(job.key + " " + job.data); };
  }

  AgentStatus replay(std::vector<std::string> keys) {
    const std::int64_t passes = status("b").passes;
    ask("b", {Kind::replay, "", 0, std::move(keys)});
    REQUIRE(run_until([&] { return status("b").passes > passes && status("b").state == "idle"; }));
    std::ranges::sort(ran);
    return status("b");
  }

  std::vector<std::string> ran;
};

TEST_CASE("a replay runs only records that getJobs still finds, with their present data") {
  Letters scene;
  scene.rows.erase("k0020");
  scene.set_row(30, 2ms);
  AgentStatus status = scene.replay({"k0010", "k0020", "k0030"});
  CHECK(scene.ran == std::vector<std::string>{"k0010 1000", "k0030 2000"});
  CHECK(status.dead_letters == 2);
  CHECK(status.error.starts_with("getJobs no longer finds 1 of the dead letters"));

  // The request for the missing record has ended, so a later replay does not run it.
  scene.ran.clear();
  scene.set_row(20, 1ms);
  status = scene.replay({"k0040"});
  CHECK(scene.ran == std::vector<std::string>{"k0040 1000"});
  CHECK(status.dead_letters == 1);
  CHECK(status.error.empty());
}

TEST_CASE("a replay that the next lock holder cannot go on with keeps its dead letters") {
  AgentScene scene;
  scene.agent().max_attempts = 1;
  scene.fill(1, 1ms);
  scene.on_job = [](const Criteria&, const Job&) { throw Error("bad"); };
  sim::Node& first = scene.join("a");
  REQUIRE(scene.pass("a").dead_letters == 1);
  scene.on_job = nullptr;
  scene.set_row(1, 1h);
  scene.ask("a", {Kind::replay});
  scene.time.run_for(1s);
  scene.kill(first);
  scene.agent().parameters["region"] = "east";
  scene.join("b");
  REQUIRE(scene.run_until([&] { return scene.status("b").state == "idle"; }));
  CHECK(scene.status("b").error.starts_with("getJobs was changed in mid-pass"));
  CHECK(scene.status("b").dead_letters == 1);
}

TEST_CASE("a replay that is asked for during another is not lost") {
  Letters scene;
  scene.set_row(40, 5s);
  scene.ask("b", {Kind::replay, "", 0, {"k0040"}});
  scene.time.run_for(1s);
  const AgentStatus status = scene.replay({"k0010"});
  CHECK(scene.ran.size() == 2);
  CHECK(status.dead_letters == 2);
  CHECK(status.error.empty());
}

TEST_CASE(
    "dismissed dead letters are gone on every node, and still count as failed in their pass") {
  Letters scene;
  CHECK(scene.ask("b", {Kind::dismiss, "", 0, {"k0010", "k0011"}}).matched == 1);
  scene.time.run_for(1s);
  CHECK(scene.status("a").dead_letters == 3);
  CHECK(scene.ask("b", {Kind::dismiss}).matched == 3);
  scene.time.run_for(1s);
  const AgentStatus status = scene.status("b");
  CHECK(std::tuple(status.passes, status.dead_letters, status.failed, status.done) ==
        std::tuple(1, 0, 4, 36));
  CHECK(scene.ran.empty());
}

}  // namespace
}  // namespace covey::test
