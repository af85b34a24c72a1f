#include "scene.h"

namespace covey::test {
namespace {

/// The process `work` is pinned, and a node's site is the first three letters of its name.
struct Pinned : Scene {
  explicit Pinned(const char* mandatory, const char* preferred = "") {
    site_of = [](const std::string& node) { return node.substr(0, 3); };
    catalog["work"].recovery = store::Recovery::resume;
    pin(mandatory, preferred);
  }

  void pin(const char* mandatory, const char* preferred = "") {
    catalog["work"].steps[0].mandatory_nodes = runtime::NodeSet(mandatory);
    catalog["work"].steps[0].preferred_nodes = runtime::NodeSet(preferred);
  }
  void start(std::initializer_list<const char*> names) {
    for (const char* name : names) add(name);
    time.run_for(2s);
  }
  std::string submission_warning(const std::string& node) {
    return (*this)[node].scheduler.submission_warning(catalog["work"]);
  }
};

TEST_CASE("work that is pinned to a set is shared inside it") {
  Pinned scene("site:lon");
  SUBCASE("by site") {}
  SUBCASE("by names") {
    scene.pin("lon1, lon2");
  }
  SUBCASE("by preference") {
    scene.pin("", "site:lon");
  }
  SUBCASE("by weight") {
    scene.settings.by_weight = true;
  }
  SUBCASE("with a store each") {
    scene.settings.store_outlives_node = false;
  }
  scene.start({"lon1", "lon2", "nyc1"});
  scene.send("nyc1", 100, 200ms);
  scene.send("lon1", 100, 200ms);
  scene.finish();
  CHECK(scene.starts_by_node()["nyc1"] == 0);
  CHECK(std::abs(scene.starts_by_node()["lon2"] - 100) <= 10);
  CHECK(scene.warnings("nyc1") == "");
}

TEST_CASE("pinned work fails over inside its set") {
  for (const bool shared : {true, false}) {
    for (const std::string fault : {"kill", "drain", "throttle"}) {
      CAPTURE(shared);
      CAPTURE(fault);
      Pinned scene("site:lon");
      scene.settings.store_outlives_node = shared;
      scene.start({"nyc1", "lon1", "lon2"});
      scene.send("nyc1", 60, 1s);
      scene.time.run_for(500ms);
      if (fault == "kill") scene.kill(scene["lon1"]);
      if (fault == "drain") scene["lon1"].scheduler.drain();
      if (fault == "throttle") scene["lon1"].scheduler.set_throttled("memory");
      REQUIRE(scene.run_out());
      CHECK(scene.count(State::completed) == 60);
      CHECK(scene.starts_by_node() ==
            std::map<std::string, int>{{"lon1", 4}, {"lon2", fault == "kill" ? 60 : 56}});
    }
  }
}

TEST_CASE("a node outside the set takes its work over, and keeps it for the next member") {
  Pinned scene("site:lon");
  scene.start({"nyc1", "lon1"});
  const InstanceId id = scene.send("lon1", 10, 1s).front();
  scene.time.run_for(500ms);
  scene.kill(scene["lon1"]);
  scene.time.run_for(20s);
  CHECK(scene.row(id).owner == "nyc1");
  CHECK(scene.why_waiting("nyc1", id) ==
        "step s1 of process work must run on site:lon, but no running node is on site 'lon'");
  scene.add("lon7");
  REQUIRE(scene.run_out());
  CHECK(scene.starts_by_node() == std::map<std::string, int>{{"lon1", 4}, {"lon7", 10}});
}

TEST_CASE("with a store each, a member that starts after an edit still gets the earlier version") {
  Pinned scene("edge");
  scene.settings.store_outlives_node = false;
  scene.start({"alpha"});
  scene.send("alpha", 5, 100ms);
  process::StepDefinition& step = scene.catalog["work"].steps[0];
  scene.catalog.steps["s1"] = step;
  step.name = "renamed";
  scene.add("edge");
  scene.finish();
}

TEST_CASE("a preferred node inside a mandatory set has the rest of that set as its standby") {
  Pinned scene("site:lon", "lon1");
  scene.start({"lon1", "lon2", "nyc1"});
  scene.send("nyc1", 20, 100ms);
  scene.finish();
  scene["lon1"].scheduler.set_throttled("memory");
  scene.time.run_for(100ms);
  scene.send("nyc1", 5, 100ms);
  scene.finish();
  CHECK(scene.starts_by_node() == std::map<std::string, int>{{"lon1", 20}, {"lon2", 5}});
}

TEST_CASE("a pin to a name that no node has is named everywhere, until a reload mends it") {
  Pinned scene("");
  scene.catalog["work"].steps[0].service = nullptr;
  scene.add("other");
  scene.define("work");
  scene.pin("Bravo");
  scene.start({"alpha", "bravo"});
  const std::string problem =
      "step s1 of process work must run on Bravo, but no running node is named 'Bravo' (did you "
      "mean 'bravo'?)";
  CHECK(scene.submission_warning("alpha") == problem);
  CHECK(scene.warnings("bravo") == problem + "\n");
  CHECK(scene.warnings("other").ends_with("by the settings of alpha, " + problem + "\n"));
  const InstanceId id = scene.send("alpha", 1, 1s).front();
  scene.time.run_for(6s);
  for (const char* node : {"alpha", "bravo", "other"})
    CHECK(scene.why_waiting(node, id) == problem);
  CHECK(scene.logged("alpha", problem) == 1);

  scene.pin("bravo");
  for (const char* node : {"alpha", "bravo"}) scene[node].reload();
  scene.finish();
  CHECK(scene.first_start(id).node == "bravo");
  CHECK(scene.warnings("other").find("must run on") == std::string::npos);
}

TEST_CASE("a reload's pin applies to the next step of an instance that is running") {
  Pinned scene("");
  scene.define("work", 2);
  scene.start({"alpha", "edge"});
  const InstanceId id = scene.send("alpha", 1, 3s).front();
  scene.time.run_for(500ms);
  scene.catalog["work"].steps[1].mandatory_nodes = runtime::NodeSet("edge");
  for (const char* node : {"alpha", "edge"}) scene[node].reload();
  scene.finish(2);
  CHECK(scene.first_start(id).node == "alpha");
  CHECK(scene.records[id].starts.back().node == "edge");
}

TEST_CASE("a preference or a part of a set that no node has is named too") {
  Pinned scene("alpha, Bravo");
  SUBCASE("mandatory") {}
  SUBCASE("preferred") {
    scene.pin("", "Bravo");
  }
  scene.start({"alpha", "bravo"});
  CHECK(scene.submission_warning("alpha").ends_with("(did you mean 'bravo'?)"));
  scene.send("alpha", 1, 1s);
  scene.finish();
}

TEST_CASE("a pin holds against a peer that lacks it, and both say that they differ") {
  Pinned scene("");
  scene.add("loose");
  scene.pin("edge");
  scene.start({"alpha", "edge"});
  scene.send("alpha", 50, 100ms);
  scene.finish();
  CHECK(scene.starts_by_node() == std::map<std::string, int>{{"edge", 50}});
  for (const char* node : {"alpha", "loose"})
    CHECK(scene.warnings(node).ends_with("on edge, but other settings let loose run it too\n"));
}

TEST_CASE("nodes that pin a step to each other neither run it nor pass it back and forth") {
  Pinned scene("bravo");
  scene.add("alpha");
  scene.pin("alpha");
  scene.start({"bravo"});
  const InstanceId id = scene.send("alpha", 1, 1s).front();
  scene.time.run_for(10s);
  CHECK(scene.moves() == 0);
  CHECK(scene.why_waiting("bravo", id)
            .starts_with("step s1 of process work must run on bravo, but no running node there"));
  scene.pin("bravo");
  scene["bravo"].reload();
  scene.finish();
}

TEST_CASE("nodes that prefer each other stop passing an instance back and forth") {
  Pinned scene("", "bravo");
  scene.settings.switch_interval = {};
  scene.add("alpha");
  scene.pin("", "alpha");
  scene.start({"bravo"});
  scene.send("alpha", 1, 1s);
  scene.finish();
  CHECK(scene.moves() == DistributionPolicy::max_moves);
}

}  // namespace
}  // namespace covey::test
