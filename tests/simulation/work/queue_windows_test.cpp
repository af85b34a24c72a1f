#include "scene.h"

namespace covey::test {
namespace {

/// It is Thursday 21:58, and the process `purge` is in queue 2, which is open at night.
struct Evening : Scene {
  Evening() {
    wall_clock_offset = 21h + 58min - time.now().time_since_epoch();
    define("purge").queue = 2;
    settings.queues.of(2).windows = throttling::WindowSettings{"22:00-06:00", "", "UTC"};
  }

  void add_open(const std::string& name) {
    const auto windows = std::exchange(settings.queues.of(2).windows, std::nullopt);
    add(name);
    settings.queues.of(2).windows = windows;
  }
};

TEST_CASE("a closed queue's work waits for its window, and every node says until when") {
  Evening scene;
  const TimePoint ten = scene.time.now() + 2min;
  scene.start(2);
  const InstanceId id = scene.send("n1", 20, 1s, "purge").front();
  scene.time.run_for(1min);
  const QueueStatus seen = scene.seen("n2", "n1").queues[1];
  CHECK(seen.closed == "closed until Thursday 22:00 UTC");
  CHECK((seen.opens == WallTime(22h)));
  CHECK(seen.waiting == 20);
  CHECK(scene.why_waiting("n2", id) == "on n1, n2, queue 2 is closed until Thursday 22:00 UTC");
  CHECK(scene["n1"].scheduler.submission_warning(scene.catalog["purge"]) != "");
  CHECK(scene.moves() == 0);
  scene.finish();
  CHECK(scene.first_start(id).time >= ten);
  CHECK(scene.first_start(id).time < ten + 100ms);
  CHECK(scene.starts_by_node()["n2"] > 0);
  CHECK(scene.queue("n1", 2).closed == "");
}

TEST_CASE("a closed queue's work goes to a peer whose window is open, and none comes back") {
  Evening scene;
  scene.settings.queues.of(2).rescheduling = false;
  scene.start(1);
  scene.send("n1", 20, 1s, "purge");
  scene.add_open("open");
  scene.time.run_for(2s);
  scene.send("open", 20, 1s, "purge");
  scene.finish();
  CHECK(scene.starts_by_node() == std::map<std::string, int>{{"open", 40}});
}

TEST_CASE("a window that closes lets the running step end, and starts no other") {
  Evening scene;
  scene.settings.queues.of(2).windows = throttling::WindowSettings{"", "21:59-22:01", "UTC"};
  scene.define("purge", 3).queue = 2;
  scene.start(1);
  const InstanceId id = scene.send("n1", 1, 40s, "purge").front();
  scene.time.run_for(170s);
  CHECK(scene.records[id].starts.size() == 2);
  CHECK(scene.row(id).state == State::waiting);
  scene.finish(3);
}

TEST_CASE("a start that the store delays until the window has closed runs no step") {
  Evening scene;
  scene.settings.queues.of(2).windows = throttling::WindowSettings{"", "21:59-22:01", "UTC"};
  scene.define("purge", 2).queue = 2;
  scene.catalog["purge"].recovery = store::Recovery::resume;
  scene.start(1);
  const InstanceId id = scene.send("n1", 1, 2s, "purge").front();
  scene.time.run_for(1s);
  scene.store_up = false;
  scene.time.run_for(1min);
  scene.store_up = true;
  scene.time.run_for(1min);
  CHECK(scene.records[id].starts.size() == 1);
  CHECK(scene.row(id).state == State::waiting);
  CHECK(scene.row(id).attempts == 0);
  scene.finish(2);
}

TEST_CASE("a closed queue keeps no threads and adds no load") {
  Evening scene;
  scene.settings.by_weight = true;
  scene.settings.window = 16;
  scene.settings.queues.of(2).min_threads = 2;
  scene.start(2);
  scene.send("n1", 500, 1s, "purge");
  scene.time.run_for(3s);
  CHECK(scene.seen("n2", "n1").weight == 0);
  CHECK(scene.queue("n1", 2).load_factor == 0);
  CHECK(scene.queue("n1", 4).threads == 4);
  scene.send("n2", 16, 10s);
  scene.time.run_for(1s);
  CHECK(scene.queue("n1", 4).running == 4);
}

TEST_CASE("a closed queue holds up no drain, and loses nothing to one") {
  Evening scene;
  SUBCASE("with a shared store") {}
  SUBCASE("with a store each") {
    scene.settings.store_outlives_node = false;
  }
  scene.start(2);
  scene.send("n1", 20, 1s, "purge");
  scene.time.run_for(1s);
  scene["n1"].scheduler.drain();
  CHECK(scene.run_until([&] { return !scene["n1"].joined(); }, 2s));
  REQUIRE(scene.run_until([&] { return scene.counters("n2").completed == 20; }));
}

TEST_CASE("windows change while the node runs") {
  Evening scene;
  scene.start(1);
  scene.send("n1", 4, 1s, "purge");
  scene.time.run_for(1s);
  scene.settings.queues.of(2).windows.reset();
  scene["n1"].scheduler.retune(scene.settings);
  CHECK(scene.run_out(2s));
  CHECK(scene.logged("n1", "queue 2 is open") == 1);
}

}  // namespace
}  // namespace covey::test
