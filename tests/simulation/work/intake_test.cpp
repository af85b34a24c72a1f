#include <fmt/core.h>

#include "intake_scene.h"
#include "scheduler/intake/folder.h"

namespace covey::test {
namespace {

TEST_CASE("a file is left alone while it grows, and is taken within a second of being complete") {
  IntakeScene scene;
  scene.start(2);
  scene.drop("slow", "");
  for (const char* letter : {"a", "b", "c", "d"}) {
    scene.time.run_for(950ms);
    scene.file_system.append("/in/slow", letter);
  }
  scene.time.run_for(1s);
  CHECK(scene.rows().empty());
  CHECK(scene.intake_shown().pending == 1);
  scene.time.run_for(500ms);
  CHECK(scene.taken() == Texts{"slow=abcd"});
  CHECK(scene.rows().at(0).attributes.at("intake") == "orders");
}

TEST_CASE("hidden and temporary names, other patterns and subfolders stay, and empty files go") {
  IntakeScene scene(Keys{{"intake.orders.pattern", "*.xml, *.edi*"}});
  scene.start(1);
  for (const char* name : {".a.xml", "b.edi.part", "c.txt", "d.xml", "e.edi"}) scene.drop(name, "");
  scene.file_system.make_folder("/in/old.xml");
  scene.drop("old.xml/f.xml", "");
  scene.time.run_for(3s);
  CHECK(scene.taken() == Texts{"d.xml=", "e.edi="});
  CHECK(scene.intake_shown().ignored == 3);
  CHECK(scene.intake_shown().pending == 0);
}

TEST_CASE("a file that cannot be taken is rejected with its reason, under a name of its own") {
  IntakeScene scene(Keys{{"intake.orders.maxSize", "3"}});
  scene.start(1);
  scene.before_file_call = [](auto&, std::string_view call, const intake::Path& path) {
    if (call == "read" && path == "/in/secret")
      throw std::system_error(std::make_error_code(std::errc::permission_denied));
  };
  for (const char* name : {"secret", "\xff", "good"}) scene.drop(name, "x");
  scene.file_system.put("/in/pipe", "", FileKind::special);
  for (const char* content : {"first", "second"}) {
    scene.drop("large", content);
    scene.run_empty();
  }
  auto rejects = scene.file_system.files_under("/in/rejects");
  CHECK(rejects.size() == 10);
  CHECK(rejects["large"] == "first");
  CHECK(rejects["large.reason"] == "it has 5 bytes, and intake.orders.maxSize is 3\n");
  CHECK(rejects["secret.reason"].starts_with("the node may not read it"));
  CHECK(rejects["\xff.reason"] == "its name is not UTF-8 text\n");
  CHECK(rejects["pipe.reason"] == "it is not a regular file\n");
  CHECK(scene.taken() == Texts{"good=x"});
  CHECK(scene.intake_shown().rejected == 5);
  CHECK(scene.warns("n1", "is rejected: it has 6 bytes"));
}

TEST_CASE("a fault of the surroundings moves and rejects nothing, and is shown") {
  IntakeScene scene;
  std::string shown;
  std::function<void()> mend;
  SUBCASE("the store is away") {
    scene.start(1);
    scene.store_up = false;
    mend = [&] { scene.store_up = true; };
  }
  SUBCASE("the folder is read-only") {
    scene.start(1);
    scene.before_file_call = [](auto&, std::string_view call, const auto&) {
      if (call == "make_folder")
        throw std::system_error(std::make_error_code(std::errc::read_only_file_system));
    };
    shown = "Read-only";
    mend = [&] { scene.before_file_call = {}; };
  }
  SUBCASE("the process is unknown") {
    scene.catalog.erase("work");
    scene.start(1);
    shown = "no running node has a process named work";
    mend = [&] {
      scene.define("work");
      scene["n1"].reload();
    };
  }
  SUBCASE("the queue is full") {
    scene.settings.threads = 1;
    scene.settings.queues.of(4).depth = 1;
    scene.start(1);
    scene.send("n1", 2, 40s, "other");
    shown = "queue 4 is full";
    mend = [] {};
  }
  scene.drop("a", "one");
  scene.time.run_for(30s);
  CHECK(scene.has("a"));
  CHECK(scene.taken().count("a=one") == 0);
  if (!shown.empty()) {
    CHECK(scene.warns("n1", shown));
    CHECK(scene.intake_shown().error.find(shown) != std::string::npos);
    CHECK(scene.logged("n1", "intake orders: ") == 1);
  }
  mend();
  scene.run_empty();
  scene.time.run_for(2s);
  CHECK(scene.taken().count("a=one") == 1);
  CHECK(scene.intake_shown().error.empty());
  CHECK(scene.intake_shown().rejected == 0);
}

TEST_CASE("nodes may have different folders under one path, or none") {
  IntakeScene scene;
  sim::FileSystem& own = scene.own_file_systems.try_emplace("n2", scene.time).first->second;
  scene.own_file_systems.try_emplace("n3", scene.time);
  own.make_folder("/in");
  scene.start(3);
  scene.drop("a", "one");
  own.put("/in/a", "one");
  scene.run_empty();
  scene.run_empty(&own);
  CHECK(scene.taken() == Texts{"a=one", "a=one"});
  CHECK(scene.intake_shown().error == "n3: there is no folder /in");
  CHECK(scene.warns("n1", "intake orders on n3: there is no folder /in"));
  scene.set({{"intake.orders.nodes", "n1,n2"}});
  scene["n3"].reload();
  CHECK(scene.run_until([&] { return scene.intake_shown().error.empty(); }, 2s));
}

TEST_CASE("a mount that hangs on one node holds up neither the others nor its drain") {
  IntakeScene scene;
  scene.start(2);
  sim::Node& stuck = scene["n1"];
  int calls = 0;
  scene.before_file_call = [&](sim::Node& node, std::string_view call, const intake::Path& path) {
    if (&node != &stuck || call != "list" || path != "/in") return;
    ++calls;
    node.stall(1h);
  };
  scene.drop("a", "one");
  scene.time.run_for(20s);
  CHECK(scene.taken() == Texts{"a=one"});
  CHECK(scene.warns("n1", "its mount may hang"));
  CHECK(calls == 1);
  stuck.post({}, [&] { stuck.scheduler.drain(); });
  CHECK(scene.run_until([&] { return !stuck.process->alive; }, 5s));
}

TEST_CASE("two intakes share a folder, and leave alone what both match") {
  IntakeScene scene(Keys{{"intake.orders.pattern", "o*"},
                         {"intake.xml.pattern", "*.xml"},
                         {"intake.xml.folder", "/in/"},
                         {"intake.xml.process", "other"}});
  scene.start(2);
  for (const char* name : {"o.txt", "i.xml", "o.xml"}) scene.drop(name, "x");
  scene.time.run_for(5s);
  CHECK(scene.taken() == Texts{"i.xml=x", "o.txt=x"});
  for (const store::Instance& row : scene.rows())
    CHECK(row.process == (row.label == "o.txt" ? "work" : "other"));
  CHECK(scene.warns("n1", "o.xml is left alone, since intake xml matches it too"));
}

TEST_CASE("all nodes obey the latest edit of an intake, and a pause") {
  IntakeScene scene;
  scene.start(2);
  scene.set({{"intake.orders.process", "other"}});
  scene["n2"].reload();
  scene.pause(PauseKind::intake, "orders", true);
  scene.drop("a", "one");
  scene.time.run_for(3s);
  CHECK(scene.warns("n1", "differ from the newer ones of n2"));
  CHECK((scene.intake_shown().paused && scene.intake_shown().pending == 1 && scene.has("a")));
  scene.kill(scene["n2"]);
  scene.pause(PauseKind::intake, "orders", false);
  scene.run_empty();
  CHECK(scene.rows().at(0).process == "other");
  scene.keys.clear();
  scene.set({});
  scene["n1"].reload();
  scene.drop("b", "two");
  scene.time.run_for(3s);
  CHECK(scene.has("b"));
}

TEST_CASE("a list that this cluster has not written starts nothing") {
  IntakeScene scene;
  for (const char* folder : {"/in/.covey", "/in/.covey/batch", "/in/.covey/batch/1"})
    scene.file_system.make_folder(folder);
  const intake::Batch forged{"1", "orders", {"other"}, {{"a", 3, 0, store::digest_of("one")}}};
  scene.drop(".covey/batch/1/list", std::string(32, ' ') + encode(forged));
  scene.drop("a", "one");
  scene.start(1);
  scene.time.run_for(5s);
  CHECK(scene.rows().empty());
  CHECK(scene.warns("n1", "/in/.covey/batch was not written by this cluster"));
}

TEST_CASE("a folder that another store has claimed is left alone until the claim is deleted") {
  IntakeScene scene;
  const auto files = scene.file_system.client([](auto, const auto&) {});
  intake::claim_folder(*files, "/in", {"simulated", "the original's database"});
  scene.drop("a", "one");
  scene.start(2);
  scene.time.run_for(5s);
  CHECK(scene.rows().empty());
  CHECK(scene.has("a"));
  CHECK(scene.warns("n1", "/in belongs to another store"));

  scene.file_system.move("/in/.covey/owner", "/deleted");
  scene.run_empty();
  CHECK(scene.taken() == Texts{"a=one"});
  scene.time.run_for(5s);
  CHECK_FALSE(scene.warns("n1", "another store"));
  CHECK_THROWS_AS(intake::claim_folder(*files, "/in", {"another", ""}), Error);
}

TEST_CASE("of two stores that claim a folder at once, at most one gets it") {
  int point = 0;
  for (bool reached = true; reached; ++point) {
    CAPTURE(point);
    IntakeScene scene;
    int owners = 0;
    const auto claim = [&](const std::string& store, const sim::FileSystem::Hook& hook) {
      try {
        intake::claim_folder(*scene.file_system.client(hook), "/in", {store, ""});
        ++owners;
      } catch (const Error& refusal) {
        CHECK(std::string(refusal.what()).starts_with("/in belongs to another store"));
      }
    };
    int calls = 0;
    claim("one", [&](auto, const auto&) {
      if (calls++ == point) claim("two", [](auto, const auto&) {});
    });
    reached = calls > point;
    CHECK(owners <= 1);
  }
  CHECK(point > 10);
}

TEST_CASE("done files are deleted after keepDone, and no others") {
  IntakeScene scene(Keys{{"intake.orders.keepDone", "2d"}});
  for (const char* folder : {"/in/done", "/in/done/1969-12-01"})
    scene.file_system.make_folder(folder);
  scene.drop("done/1969-12-01/mine", "the user's");
  const auto take_on_day = [&](int day) {
    scene.wall_clock_offset = std::chrono::days(day);
    sim::Node& node = scene.add(fmt::format("n{}", day));
    scene.drop("a", std::to_string(day));
    scene.run_empty();
    scene.kill(node);
  };
  take_on_day(1);
  take_on_day(3);
  CHECK(scene.done() == Texts{"1", "3", "the user's"});
  take_on_day(4);
  CHECK(scene.done() == Texts{"3", "4", "the user's"});

  scene.add("keeper");
  scene.time.run_for(10s);
  scene.set({{"intake.orders.keepDone", "0"}});
  take_on_day(5);
  CHECK(scene.done() == Texts{"3", "4", "5", "the user's"});
}

TEST_CASE("many files are taken in batches, with a bounded number of calls for each") {
  constexpr int count = 3000;
  IntakeScene scene(Keys{{"intake.orders.keepDone", "0"}});
  scene.start(1);
  for (int number = 0; number < count; ++number) scene.drop(std::to_string(number), "x");
  int calls = 0;
  std::size_t largest = 0;
  scene.before_file_call = [&](auto&&...) { ++calls; };
  scene.database.on_commit = [&](const store::Transaction& transaction, const auto&) {
    largest = std::max(largest, transaction.submissions.size());
  };
  REQUIRE(scene.run_until([&] { return scene.intake_shown().taken == count; }));
  scene.run_empty();
  CHECK(scene.rows().size() == count);
  CHECK(largest == intake::Folder::most_batch_files);
  CHECK(calls < 25 * count);
  CHECK(scene.done().empty());
}

}  // namespace
}  // namespace covey::test
