// How many calls to the store a node's work costs, and how long work waits for them.
#include "scene.h"

namespace covey::test {
namespace {

/// Notes the number of changes in each commit.
struct CountedCommits : Scene {
  CountedCommits() {
    for (process::StepDefinition& step : catalog["work"].steps) step.in_process = true;
    store_delay = 2ms;
    database.on_commit = [this](const store::Transaction& transaction, const store::Outcomes&) {
      if (!transaction.changes.empty()) sizes.push_back(transaction.changes.size());
    };
  }

  std::vector<std::size_t> sizes;
};

TEST_CASE("steps that end at nearly the same time share a commit") {
  CountedCommits scene;
  scene.start(1);
  for (int i = 0; i < 400; ++i) scene.send("n1", 1, 20ms + i % 4 * 100us);
  const TimePoint began = scene.time.now();
  scene.finish();
  CHECK(scene.sizes.size() < 200);  // There are 400 results.
  // Each of four threads runs 100 steps, and waits for about one commit after each.
  CHECK(scene.time.now() - began < 100 * (20ms + 3 * scene.store_delay / 2));
}

TEST_CASE("a step that overruns delays another's result only briefly") {
  CountedCommits scene;
  scene.start(1);
  scene.send("n1", 200, 20ms);
  scene.finish();
  scene.send("n1", 1, 1min);
  const InstanceId quick = scene.send("n1", 1, 20ms).front();
  REQUIRE(scene.run_until([&] { return !scene.records.at(quick).starts.empty(); }));
  scene.time.run_for(scene.first_start(quick).time + 20ms + 3 * scene.store_delay -
                     scene.time.now());
  CHECK(scene.row(quick).state == State::completed);
}

TEST_CASE("a peer reads the documents of the instances that it is handed many at a time") {
  CountedCommits scene;
  scene.start(2);
  scene.send("n1", 1000, 20ms);
  scene.finish();
  CHECK(scene.counters("n2").completed > 450);
  CHECK(scene.database.document_reads < 20);
}

}  // namespace
}  // namespace covey::test
