#include "bpml_scene.h"

namespace covey::test {
namespace {

bool has(const std::string& text, const std::string& part) {
  return text.find(part) != text.npos;
}

TEST_CASE_FIXTURE(BpmlScene,
                  "sleepers are in no node's memory, and wake on time after a takeover") {
  define_bpml("p", "<sequence>" + sleeping(60'000) + operation("work") + "</sequence>");
  start(2);
  const std::vector<InstanceId> ids = send("n1", 50, 1ms, "p");
  time.run_for(5s);
  CHECK(count(State::sleeping) == 50);
  CHECK((*this)["n1"].scheduler.instances_in_memory() == 0);
  CHECK(has(why_waiting("n1", ids[0]), "it sleeps until"));
  kill((*this)["n1"]);
  REQUIRE(settle());
  for (const InstanceId id : ids) {
    const Duration slept = first_start(id).time - records.at(id).submitted;
    CHECK((slept >= 60s && slept < 61s));
  }
}

TEST_CASE_FIXTURE(BpmlScene, "an endless loop halts, and others have its thread meanwhile") {
  settings.threads = 1;
  define_bpml("endless", "<sequence name='s'><repeat ref='s'/></sequence>");
  define_bpml("p", operation("work"));
  start(1);
  const InstanceId endless = send("n1", 1, 1ms, "endless").front();
  const InstanceId other = send("n1", 1, 1ms, "p").front();
  std::optional<State> when_other_ended;
  database.on_commit = [&](const auto&, const auto&) {
    if (!when_other_ended && row(other).state == State::completed)
      when_other_ended = row(endless).state;
  };
  REQUIRE(settle());
  CHECK(store::is_active(when_other_ended.value()));
  CHECK(has(row(endless).error, "seems to loop for ever"));
}

TEST_CASE_FIXTURE(BpmlScene, "a parent waits while its child's queue is full") {
  settings.queues.of(5).depth = 3;
  settings.queues.of(5).paused = true;
  define_bpml("child", operation("work")).queue = 5;
  define_bpml("p", "<sequence name='s'><spawn ref='child'/><repeat ref='s'/></sequence>");
  start(1);
  const InstanceId id = send("n1", 1, 1ms, "p").front();
  time.run_for(12s);
  CHECK(stores.front().list({.process = "child"}).size() == 3);
  CHECK(has(why_waiting("n1", id), "queue 5 is full"));
}

TEST_CASE_FIXTURE(BpmlScene,
                  "after a crash, one that has taken a message is resumed and not restarted") {
  define_bpml(
      "p", "<sequence><consume><input message='m'/></consume>" + operation("work") + "</sequence>")
      .recovery = store::Recovery::restart;
  define_bpml("sender", "<produce><participant name='p'/><output message='m'>" +
                            constant("sent", "1") + "</output></produce>");
  start(2);
  const InstanceId id = send("n1", 1, 5s, "p").front();
  send("n2", 1, 1ms, "sender");
  REQUIRE(run_until([&] { return !records.at(id).starts.empty(); }));
  kill((*this)[first_start(id).node]);
  REQUIRE(settle());
  CHECK(has(data(id), "<sent>1</sent>"));
  CHECK(records.at(id).starts.size() == 2);
}

TEST_CASE_FIXTURE(BpmlScene, "a pin holds for an operation in a branch, and for an inline child") {
  catalog.participants["far"] = catalog.participants["work"];
  catalog.participants["far"].name = "far";
  catalog.participants["far"].mandatory_nodes = runtime::NodeSet("n3");
  define_bpml("child", operation("work"));
  define_bpml(
      "p", "<all>" + operation("far") + invoking("child", "INLINE") + operation("work") + "</all>")
      .mandatory_nodes = runtime::NodeSet("n2");
  start(3);
  const InstanceId id = send("n1", 1, 1ms, "p").front();
  REQUIRE(settle());
  CHECK(row(id).state == State::completed);
  REQUIRE(records.at(id).starts.size() == 3);
  for (const auto& each : records.at(id).starts)
    CHECK(each.node == (each.step == "far" ? "n3" : "n2"));
}

TEST_CASE_FIXTURE(BpmlScene, "an instance keeps its version, and that of its inline child") {
  const auto define_both = [&](const std::string& word) {
    define_bpml("child", "<sequence>" + sleeping(10'000) + constant("child", word) + "</sequence>");
    define_bpml("p",
                "<sequence>" + invoking("child", "INLINE") + constant("own", word) + "</sequence>");
  };
  define_both("old");
  start(2);
  const InstanceId id = send("n1", 1, 1ms, "p").front();
  time.run_for(2s);
  define_both("new");
  (*this)["n2"].reload();
  kill((*this)["n1"]);
  REQUIRE(settle());
  CHECK(has(data(id), "<child>old</child>\n  <own>old</own>"));
}

TEST_CASE_FIXTURE(BpmlScene,
                  "with memory stores, children run on other nodes and locks are refused") {
  settings.store_outlives_node = false;
  catalog.participants["work"].mandatory_nodes = runtime::NodeSet("n2");
  define_bpml("child", "<sequence>" + operation("work") + sleeping(3000) + "</sequence>");
  define_bpml("p", "<sequence>" + invoking("child", "SYNC") +
                       operation("LockService", constant("LOCK_KEY", "k")) + "</sequence>");
  start(2);
  const InstanceId id = send("n1", 1, 1ms, "p").front();
  REQUIRE(settle());
  store::Store& home = *(*this)["n1"].store;
  CHECK(has(home.find(id)->error, "locks need a shared store"));
  CHECK(has(process::stored_process_data(home, id).value(), "<length>4</length>"));
}

TEST_CASE_FIXTURE(BpmlScene, "a draining memory store hands its sleepers on with their data") {
  settings.store_outlives_node = false;
  define_bpml("p", "<sequence>" + constant("a", "kept") + sleeping(60'000) + "</sequence>");
  start(2);
  const InstanceId id = send("n1", 1, 1ms, "p").front();
  time.run_for(2s);
  (*this)["n1"].scheduler.drain();
  REQUIRE(run_until([&] { return !(*this)["n1"].joined(); }));
  store::Store& heir = *(*this)["n2"].store;
  REQUIRE(run_until([&] { return heir.find(id) && heir.find(id)->state == State::completed; }));
  CHECK(has(process::stored_process_data(heir, id).value(), "<a>kept</a>"));
}

}  // namespace
}  // namespace covey::test
