#include "scene.h"

namespace covey::test {
namespace {

using Choice = PeerChoice::Kind;

struct Scripted : DistributionPolicy {
  using Script = std::function<PeerChoice(const Placement&)>;

  explicit Scripted(Script given) : script(std::move(given)) {}
  PeerChoice choose_peer(const Placement& placement) override { return script(placement); }

  Script script;
};

void use_policy(Scene& scene, Scripted::Script script) {
  scene.settings.policy = std::make_shared<Scripted>(std::move(script));
}

TEST_CASE("a policy chooses the peer, whatever the loads, and sees the instance and the nodes") {
  Scene scene;
  scene.settings.site = "lon";
  use_policy(scene, [](const Placement& placement) {
    CHECK(placement.instance.process == "work");
    CHECK(placement.instance.step == "s1");
    CHECK(placement.here.site == "lon");
    CHECK(placement.peers.size() == 2);
    return PeerChoice{Choice::move, "n3"};
  });
  scene.start(3);
  scene.send("n1", 20, 1s);
  scene.finish();
  CHECK(scene.starts_by_node() == std::map<std::string, int>{{"n3", 20}});
  CHECK(scene.warnings("n1") == "");
}

TEST_CASE("a peer refuses what a policy sends it only if it is less loaded") {
  Scene scene;
  use_policy(scene, [](const Placement& placement) {
    return PeerChoice{placement.here.name == "n1" ? Choice::move_if_less_loaded : Choice::stay,
                      "n2"};
  });
  scene.start(2);
  scene.send("n2", 40, 1s);
  scene.time.run_for(100ms);
  scene.send("n1", 10, 1s);
  scene.finish();
  CHECK(scene.moves() == 0);
}

TEST_CASE("a policy cannot keep work on a node that starts none") {
  Scene scene;
  use_policy(scene, [](const Placement&) { return PeerChoice{Choice::stay}; });
  scene.start(2);
  scene.send("n1", 20, 1s);
  scene.time.run_for(500ms);
  CHECK(scene.moves() == 0);
  scene["n1"].scheduler.set_throttled("memory");
  scene.finish();
  CHECK(scene.starts_by_node()["n2"] == 16);
}

TEST_CASE("a policy that throws or names the wrong peer is reported, and the method decides") {
  Scene scene;
  std::string expected = "chose 'odd' for step s1 of process work, but that node may not take it";
  use_policy(scene, [](const Placement&) { return PeerChoice{Choice::move, "odd"}; });
  const auto add_odd = [&]() -> sim::Node& {
    scene.start(2);
    return scene.add("odd");
  };
  SUBCASE("it throws") {
    use_policy(scene, [](const Placement&) -> PeerChoice { throw std::runtime_error("no map"); });
    expected = "threw: no map";
    scene.start(2);
  }
  SUBCASE("there is no such node") {
    expected = "but that is no running node";
    scene.start(2);
  }
  SUBCASE("it is outside the pin") {
    scene.catalog["work"].steps[0].mandatory_nodes = runtime::NodeSet("n1, n2");
    add_odd();
  }
  SUBCASE("it is throttled") {
    add_odd().scheduler.set_throttled("memory");
  }
  SUBCASE("it lacks the step") {
    scene.start(2);
    scene.catalog.clear();
    scene.add("odd");
  }
  scene.time.run_for(2s);
  scene.send("n1", 40, 1s);
  scene.finish();
  CHECK(scene.starts_by_node()["odd"] == 0);
  CHECK(scene.starts_by_node()["n2"] >= 16);
  CHECK(scene.logged("n1", expected) == 1);
  CHECK(scene.warnings("n1").find(expected) != std::string::npos);
  scene.time.run_for(61s);
  CHECK(scene.warnings("n1") == "");
}

TEST_CASE("a policy is not followed to a suspect peer") {
  Scene scene;
  use_policy(scene, [](const Placement&) { return PeerChoice{Choice::move, "n3"}; });
  scene.settings.announce_interval = 1min;
  scene.start(3);
  scene.loses = [](auto&, const std::string& to, auto&) { return to == "n3"; };
  scene.send("n1", 20, 1s);
  scene.finish();
  CHECK(scene.counters("n1").offers_timed_out == 1);
  CHECK(scene.logged("n1", "that node may not take it") == 1);
}

TEST_CASE("a policy that always passes work on cannot keep it from running") {
  Scene scene;
  scene.settings.switch_interval = {};
  SUBCASE("with a shared store") {}
  SUBCASE("with a store each") {
    scene.settings.store_outlives_node = false;
  }
  use_policy(scene, [](const Placement& placement) {
    return PeerChoice{Choice::move, std::string(placement.peers.front().name)};
  });
  scene.start(2);
  scene.send("n1", 10, 1s);
  scene.finish();
  CHECK(scene.moves() == 10 * DistributionPolicy::max_moves);
}

}  // namespace
}  // namespace covey::test
