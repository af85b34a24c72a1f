#include <fmt/core.h>

#include "intake_scene.h"

namespace covey::test {
namespace {

/// Has two nodes take two files and reject a link, once for each call on the file system that this
/// needs, with `fault` before that call.
void at_every_call(const std::function<void(IntakeScene&, sim::Node&)>& fault,
                   const std::function<void(IntakeScene&)>& check) {
  int point = 0;
  for (bool reached = true; reached; ++point) {
    CAPTURE(point);
    IntakeScene scene(Keys{{"intake.orders.settle", "100ms"}});
    scene.settings.lease = 1s;
    scene.start(2);
    scene.drop("a", "one");
    scene.drop("b", "two");
    scene.file_system.put("/in/link", "", FileKind::link);
    const sim::Node* reader = nullptr;
    int calls = 0;
    bool scans_again = false;
    reached = false;
    scene.before_file_call = [&](sim::Node& node, std::string_view call, const intake::Path& path) {
      if (reader == nullptr && call == "read") reader = &node;
      scans_again = scans_again || (&node == reader && call == "list" && path == "/in");
      if (&node != reader || scans_again || calls++ != point) return;
      reached = true;
      fault(scene, node);
    };
    scene.time.run_for(5s);
    scene.run_empty();
    if (reached) check(scene);
  }
  CHECK(point > 40);
}

void check_each_once(IntakeScene& scene) {
  CHECK(scene.taken() == Texts{"a=one", "b=two"});
  CHECK(scene.done() == Texts{"one", "two"});
  CHECK(scene.file_system.files_under("/in/rejects").size() == 2);
  CHECK(scene.intake_shown().taken == 2);
  CHECK(scene.intake_shown().rejected == 1);
}

TEST_CASE("each file is taken once, at whichever call its node is killed") {
  at_every_call([](IntakeScene& scene, sim::Node& node) { scene.kill(node); }, check_each_once);
}

TEST_CASE("each file is taken once, at whichever call its node freezes past its lease") {
  at_every_call(
      [](IntakeScene& scene, sim::Node& node) {
        node.process->paused = true;
        scene.time.run_for(3500ms);
        scene.time.resume(node.process);
      },
      check_each_once);
}

TEST_CASE("each file is taken once, whichever call fails") {
  at_every_call(
      [](auto&, auto&) { throw std::system_error(std::make_error_code(std::errc::io_error)); },
      check_each_once);
}

TEST_CASE("a file that is replaced at any moment is not lost") {
  at_every_call([](IntakeScene& scene, auto&) { scene.drop("a", "ONE"); },
                [](IntakeScene& scene) {
                  Texts taken = scene.taken();
                  CHECK(taken.erase("a=one") <= 1);
                  CHECK(taken == Texts{"a=ONE", "b=two"});
                });
}

TEST_CASE("a file that grows at any moment before it is moved is taken whole") {
  bool grew = false;
  at_every_call(
      [&](IntakeScene& scene, auto&) {
        grew = scene.has("a");
        if (grew) scene.file_system.append("/in/a", " more");
      },
      [&](IntakeScene& scene) { CHECK(scene.taken().count(grew ? "a=one more" : "a=one") == 1); });
}

TEST_CASE("the same file again is new work, however soon it comes and whoever dies then") {
  std::size_t drops = 0;
  at_every_call(
      [&](IntakeScene& scene, sim::Node& node) {
        drops = scene.has("a") ? 1 : 2;
        if (drops == 2) scene.drop("a", "one");
        scene.kill(node);
      },
      [&](IntakeScene& scene) {
        CHECK(scene.taken().count("a=one") == drops);
        CHECK(scene.done().count("one") == drops);
      });
}

TEST_CASE("files are taken once and in order through kills, freezes and a failing store") {
  for (std::uint64_t seed = 1; seed <= seed_count(10); ++seed) {
    CAPTURE(seed);
    IntakeScene scene(Keys{{"intake.orders.orderKey", "partner"}}, seed);
    scene.settings.lease = 1s;
    scene.store_delay = 20ms;
    scene.start(3);
    scene.before_file_call = [&](sim::Node& node, std::string_view call, const auto&) {
      if (call == "move" && scene.time.chance(0.02)) scene.kill(node);
    };
    std::vector<std::string> names;
    scene.inflict_faults(30s, [&] {
      scene.time.run_for(1ms);
      scene.drop(names.emplace_back(fmt::format("{:x}", scene.time.random())), "x");
    });
    scene.before_file_call = {};
    scene.run_empty();
    std::vector<std::string> labels;
    for (const store::Instance& row : scene.rows()) labels.push_back(row.label);
    CHECK(labels == names);
    CHECK(scene.intake_shown().taken == std::ssize(names));
    CHECK(scene.run_until([&] { return scene.count(State::completed) == std::ssize(names); }));
  }
}

}  // namespace
}  // namespace covey::test
