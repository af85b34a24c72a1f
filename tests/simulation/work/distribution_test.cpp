#include "scene.h"

namespace covey::test {
namespace {

TEST_CASE("work that arrives at one node spreads evenly") {
  Scene scene;
  SUBCASE("by depth") {}
  SUBCASE("by weight") {
    scene.settings.by_weight = true;
  }
  SUBCASE("with a store each") {
    scene.settings.store_outlives_node = false;
  }
  SUBCASE("from a backlog beyond the window") {
    scene.settings.window = 16;
  }
  scene.start(4);
  const TimePoint began = scene.time.now();
  scene.send("n1", 400, 200ms);
  scene.finish();
  CHECK(scene.time.now() - began < 5600ms);
  CHECK(scene.moves() < 400);
}

TEST_CASE("by depth, nothing moves while a thread is free") {
  Scene scene;
  scene.start(2);
  scene.send("n1", 4, 5s);
  scene.time.run_for(1s);
  CHECK(scene.moves() == 0);
  const InstanceId fifth = scene.send("n1", 1, 5s).front();
  scene.finish();
  CHECK(scene.first_start(fifth).node == "n2");
}

TEST_CASE("unequal nodes get work in proportion to what they can do") {
  Scene scene;
  scene.settings.threads = 2;
  scene.add("n1");
  SUBCASE("threads") {
    scene.settings.threads = 6;
    scene.add("n2");
  }
  SUBCASE("speed") {
    scene.add("n2").slowness = 1.0 / 3;
  }
  scene.time.run_for(200ms);
  scene.send("n1", 400, 300ms);
  scene.finish();
  CHECK(std::abs(scene.starts_by_node()["n2"] - 300) <= 12);
}

TEST_CASE("by weight, 44 against 30 is 32% and moves the next process") {
  CHECK(scheduler::imbalance({.node_weight = 44}, {.node_weight = 30}, true) ==
        doctest::Approx(31.8).epsilon(0.01));
  Scene scene;
  scene.settings.by_weight = true;
  scene.settings.threads = 20;
  std::string expected = "n2";
  SUBCASE("at 20%") {
    scene.settings.threshold = 20;
  }
  SUBCASE("but not at 32%") {
    scene.settings.threshold = 32;
    expected = "n1";
  }
  scene.define("heavy").weight = 8;
  scene.define("light").weight = 2;
  scene.define("other");
  scene.catalog["heavy"].steps[0].mandatory_nodes = runtime::NodeSet("n1");
  scene.catalog["light"].steps[0].mandatory_nodes = runtime::NodeSet("n1");
  scene.catalog["other"].steps[0].mandatory_nodes = runtime::NodeSet("n2");
  scene.start(2);
  scene.send("n1", 4, 10s, "heavy");
  scene.send("n1", 6, 10s, "light");
  scene.send("n2", 10, 10s, "other");
  scene.time.run_for(3s);
  CHECK(scene.seen("n2", "n1").weight == 44);
  CHECK(scene.seen("n1", "n2").weight == 30);
  const InstanceId next = scene.send("n1", 1, 1s).front();
  scene.finish();
  CHECK(scene.first_start(next).node == expected);
}

TEST_CASE("a threshold of 100 moves nothing") {
  for (const bool by_weight : {false, true}) {
    Scene scene;
    scene.settings.by_weight = by_weight;
    scene.settings.threshold = 100;
    scene.start(3);
    scene.send("n1", 100, 100ms);
    scene.finish();
    CHECK(scene.moves() == 0);
  }
}

TEST_CASE("a node whose method differs is reported") {
  Scene scene;
  scene.start(1);
  scene.settings.by_weight = true;
  scene.add("odd");
  scene.time.run_for(10s);
  CHECK(scene.logged("n1", "odd has DistributionOnWeight=true") == 1);
  CHECK(scene["n1"].scheduler.status().warnings.size() == 1);
}

TEST_CASE("a large change is announced before the interval") {
  Scene scene;
  scene.settings.announce_interval = 1min;
  scene.settings.threshold = 100;
  scene.start(2);
  scene.send("n1", 54, 1min);
  scene.time.run_for(100ms);
  CHECK(scene.seen("n2", "n1").queues[3].waiting == 50);
}

TEST_CASE("the rescheduler moves waiting work to a newcomer, and SWITCH_INTERVAL holds it there") {
  Scene scene;
  scene.settings.threads = 1;
  scene.settings.switch_interval = 20s;
  scene.start(1);
  scene.send("n1", 40, 10s);
  scene.time.run_for(1s);
  scene.add("n2");
  scene.time.run_for(2s);
  CHECK(scene.counters("n2").received >= 17);
  scene.add("n3");
  scene.time.run_for(15s);
  CHECK(scene.counters("n2").handed_off == 0);
  scene.time.run_for(5s);
  CHECK(scene.counters("n2").handed_off > 0);
  scene.finish();
}

TEST_CASE("a queue's own rescheduling keys decide when its waiting work moves for load") {
  Scene scene;
  scene.settings.threads = 1;
  scene.settings.queues.of(3).rescheduling = false;
  scene.settings.queues.of(4).reschedule_interval = 20s;
  scene.define("fixed").queue = 3;
  scene.start(1);
  scene.send("n1", 10, 1min, "fixed");
  scene.send("n1", 10, 1min);
  scene.time.run_for(1s);
  scene.add("n2");
  scene.time.run_for(5s);
  CHECK(scene.moves() == 0);
  SUBCASE("each in its time") {
    scene.time.run_for(20s);
    CHECK(scene.queue("n2", 4).waiting > 0);
    CHECK(scene.queue("n2", 3).waiting + scene.queue("n2", 3).running == 0);
  }
  SUBCASE("or as soon as they are changed") {
    scene.settings.queues.of(3) = {};
    scene["n1"].scheduler.retune(scene.settings);
    scene.time.run_for(100ms);
    CHECK(scene.queue("n2", 3).waiting > 0);
  }
  SUBCASE("and never hold it on a throttled node") {
    scene["n1"].scheduler.set_throttled("memory");
    scene.time.run_for(100ms);
    CHECK(scene.moves() == 19);
  }
}

TEST_CASE("a step runs on its mandatory node, and waits for it") {
  Scene scene;
  SUBCASE("with a shared store") {}
  SUBCASE("with a store each") {
    scene.settings.store_outlives_node = false;
  }
  scene.define("pinned", 3).steps[1].mandatory_nodes = runtime::NodeSet("edge");
  scene.start(2);
  scene.send("n1", 20, 100ms, "pinned");
  scene.time.run_for(10s);
  CHECK(scene.count(State::waiting) == 20);
  scene.add("edge");
  scene.finish(3);
  for (auto& [id, record] : scene.records) CHECK(record.starts[1].node == "edge");
}

TEST_CASE("a preferred node gets the work while it is there") {
  Scene scene;
  scene.catalog["work"].steps[0].preferred_nodes = runtime::NodeSet("n2");
  scene.start(2);
  scene.send("n1", 20, 100ms);
  scene.finish();
  CHECK(scene.starts_by_node() == std::map<std::string, int>{{"n2", 20}});
  scene.kill(scene["n2"]);
  scene.time.run_for(100ms);
  scene.send("n1", 5, 100ms);
  scene.finish();
  CHECK(scene.starts_by_node()["n1"] == 5);
}

TEST_CASE("work never goes to a node that lacks its definition or service") {
  Scene scene;
  scene.start(1);
  scene.catalog["work"].steps[0].service = nullptr;
  scene.add("no-service");
  scene.catalog.clear();
  scene.add("no-process");
  scene.time.run_for(200ms);
  scene.send("n1", 50, 100ms);
  scene.finish();
  CHECK(scene.counters("n1").offers == 0);
}

TEST_CASE("a throttled node finishes what runs, passes on what waits, and is handed nothing") {
  Scene scene;
  scene.settings.threshold = 100;
  scene.start(2);
  scene.send("n1", 20, 1s);
  scene.time.run_for(100ms);
  scene["n1"].scheduler.set_throttled("memory");
  scene.time.run_for(30ms);
  CHECK(scene.seen("n2", "n1").state == NodeState::throttled);
  CHECK(scene.seen("n2", "n1").reason == "memory");
  scene.finish();
  CHECK(scene.starts_by_node()["n1"] == 4);
}

TEST_CASE("work waits in the store while every node is throttled") {
  Scene scene;
  scene.start(2);
  for (sim::Node* node : scene.joined()) node->scheduler.set_throttled("closed");
  scene.send("n1", 20, 100ms);
  scene.time.run_for(20s);
  CHECK(scene.count(State::waiting) == 20);
  scene["n2"].scheduler.set_throttled(std::nullopt);
  scene.finish();
  CHECK(scene.starts_by_node() == std::map<std::string, int>{{"n2", 20}});
}

TEST_CASE("work stays on its site until the cross-site threshold is passed") {
  Scene scene;
  scene.settings.by_weight = true;
  scene.settings.threads = 100;
  scene.settings.site = "lon";
  scene.start(2);
  scene.settings.site = "nyc";
  scene.settings.site_threshold = scene.settings.threshold = 100;
  scene.add("far");
  scene.time.run_for(200ms);
  scene.send("far", 10, 1min);
  scene.time.run_for(3s);
  scene.send("n1", 30, 1min);
  scene.time.run_for(3s);
  CHECK(scene.starts_by_node()["n2"] >= 13);
  CHECK(scene.counters("far").received == 0);
  scene.send("n1", 60, 1min);
  scene.finish();
  CHECK(scene.counters("far").received > 0);
  CHECK(scene.starts_by_node()["far"] < scene.starts_by_node()["n2"]);
}

}  // namespace
}  // namespace covey::test
