#include "scene.h"

namespace covey::test {
namespace {

/// Two nodes with a memory store each. `n1` is home to an instance whose first step runs on `n2`.
struct HandedOff : Scene {
  explicit HandedOff(store::Recovery recovery = store::Recovery::resume) {
    settings.store_outlives_node = false;
    process::ProcessDefinition& work = define("work", 2);
    work.recovery = recovery;
    work.steps[0].preferred_nodes = runtime::NodeSet("n2");
    start(2);
    id = send("n1", 1, 1s).front();
    REQUIRE(run_until([&] { return records.at(id).starts.size() == 1; }));
    REQUIRE(first_start(id).node == "n2");
  }

  State state_in(const std::string& node) { return (*this)[node].store->find(id).value().state; }

  InstanceId id = 0;
};

TEST_CASE_FIXTURE(HandedOff, "a home that was frozen and removed leaves nothing running") {
  sim::Node& home = (*this)["n1"];
  home.process->paused = true;
  disconnect(home);
  time.run_for(6s);
  time.resume(home.process);
  connect(home);
  CHECK(run_until([&] { return state_in("n1") == State::completed; }, 20s));
  CHECK((*this)["n2"].scheduler.instances_in_memory() == 0);
}

TEST_CASE_FIXTURE(HandedOff, "a home that drains gives the row to the node that runs it") {
  (*this)["n1"].scheduler.drain();
  REQUIRE(run_until([&] { return !(*this)["n1"].process->alive; }, 500ms));
  CHECK(run_until([&] { return state_in("n2") == State::completed; }, 20s));
  CHECK(records.at(id).starts.size() == 2);
  CHECK_FALSE((*this)["n1"].stopped_with_warning);
}

TEST_CASE_FIXTURE(HandedOff, "a home that drains runs what it has just recovered from a peer") {
  send("n1", 1, 0s, "work");
  kill((*this)["n2"]);
  REQUIRE(run_until([&] { return counters("n1").taken_over > 0; }));
  (*this)["n1"].scheduler.drain();
  REQUIRE(run_until([&] { return !(*this)["n1"].process->alive; }));
  CHECK(state_in("n1") == State::completed);
}

TEST_CASE_FIXTURE(HandedOff, "a home that drains takes its work back from a peer that hangs") {
  sim::Node& peer = (*this)["n2"];
  peer.process->paused = true;
  (*this)["n1"].scheduler.drain();
  time.run_for(3s);
  disconnect(peer);
  REQUIRE(run_until([&] { return !(*this)["n1"].process->alive; }));
  CHECK(state_in("n1") == State::completed);
}

TEST_CASE("a memory store that ends says that its interrupted instances end with it") {
  HandedOff scene(store::Recovery::manual);
  scene.kill(scene["n2"]);
  REQUIRE(scene.run_until([&] { return scene.state_in("n1") == State::interrupted; }));
  scene["n1"].scheduler.drain();
  REQUIRE(scene.run_until([&] { return !scene["n1"].process->alive; }));
  CHECK(scene.logged("n1", "1 halted or interrupted instances end with this memory store") == 1);
}

}  // namespace
}  // namespace covey::test
