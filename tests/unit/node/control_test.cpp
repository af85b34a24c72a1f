#include <future>

#include "nodes.h"
#include "support/databases/databases.h"

namespace covey::test {
namespace {

TEST_CASE_FIXTURE(Nodes, "a key makes a submission idempotent, across nodes too") {
  keys["store.url"] = fresh_store("sqlite");
  Node& a = start("a");
  Node& b = start("b");
  const std::vector<Receipt> first =
      a.submit({{"echo", Bytes("1"), "k"}, {"echo", Bytes("1"), "k"}});
  const Receipt again = b.submit({{"echo", Bytes("1"), "k"}}).at(0);
  CHECK_FALSE(first[0].duplicate);
  CHECK((first[1].duplicate && again.duplicate));
  CHECK(again.id == first[0].id);
  CHECK(result_of(b, again.id) == "1");
  CHECK_THROWS_AS(b.submit({{"echo", Bytes("new")}, {"echo", Bytes("2"), "k"}}), KeyConflict);
  CHECK(a.list().size() == 1);
}

TEST_CASE_FIXTURE(Nodes, "finished work restarts only by id or state") {
  extensions.services["picky"] = [](const StepContext& step) {
    if (step.document.view() == "bad") throw std::runtime_error("bad");
    return step.document;
  };
  Node& node = start("a", {{"process.pay.steps", "picky"}});
  const InstanceId good = node.submit("pay", "good");
  const InstanceId bad = node.submit("pay", "bad");
  const auto restart = [&](const InstanceFilter& filter) {
    node.wait({good, bad}, patience);
    return node.restart(filter);
  };
  CHECK(restart({.process = "pay"}) == 1);
  CHECK(restart({}) == 1);
  CHECK(outcomes(node, good) == Lines{"picky ok"});
  CHECK(restart({.ids = {good}}) == 1);
  CHECK(restart({.states = {InstanceState::completed}}) == 1);
}

TEST_CASE_FIXTURE(Nodes, "a node with a token obeys only nodes that have the same") {
  const Keys token{{"admin.token", "0123456789abcdef"}};
  Node& guarded = start("guarded", token);
  Node& same = start("same", token);
  Node& other = start("other", {{"admin.token", "fedcba9876543210"}});
  Node& open = start("open");
  await_cluster();
  for (Node* asker : {&open, &other}) {
    CHECK(asker->configure({{"MaxThreads", "7"}}, "guarded")
              .at(0)
              .error.starts_with("guarded has a token"));
    CHECK(asker->pause_queue(4, true, "guarded").at(0).error != "");
  }
  CHECK(guarded.settings().at("MaxThreads") == "2");
  CHECK(same.configure({{"MaxThreads", "7"}}, "guarded").at(0).error == "");
  CHECK(guarded.settings().at("MaxThreads") == "7");
  CHECK(guarded.configure({{"MaxThreads", "7"}}, "open").at(0).error == "");
}

TEST_CASE_FIXTURE(Nodes, "a change to a running node cannot read its files or variables") {
  Node& node = start("a");
  CHECK_THROWS_WITH(node.configure({{"MaxThreads", "${PATH}"}}),
                    doctest::Contains("takes no ${..}"));
}

TEST_CASE_FIXTURE(Nodes, "a bad submission is refused whole, with the cause") {
  Node& node = start("a", {{"process.typo.steps", "ecko"}});
  CHECK_THROWS_WITH_AS(node.submit({{"echo"}, {"nope"}}),
                       "a has no process named nope; it has echo, hold, typo", ConfigError);
  CHECK_THROWS_WITH_AS(node.submit({{"typo"}}, 10ms),
                       "no running node has step ecko of process typo; set step.ecko.command",
                       ConfigError);
  CHECK_THROWS_AS(submit_many(node, "echo", 10'001), ConfigError);
  CHECK(node.list().empty());
}

TEST_CASE_FIXTURE(Nodes, "a full queue pushes back, and drops nothing") {
  Node& node = start("a", {{"QueueDepth.4", "3"}});
  submit_many(node, "hold", 5);
  REQUIRE(eventually([&] { return holding == 2; }));
  CHECK_THROWS_WITH_AS(node.submit({{"echo"}}, 20ms), "queue 4 of a is full (QueueDepth.4)",
                       Unavailable);
  auto patient = std::async(std::launch::async, [&] { return node.submit("echo", "late"); });
  released = true;
  CHECK(result_of(node, patient.get()) == "late");
  CHECK(eventually([&] { return node.count()[InstanceState::completed] == 6; }));
}

TEST_CASE_FIXTURE(Nodes, "resume runs the failed step again, and restart runs all") {
  SUBCASE("memory") {}
  SUBCASE("sqlite") {
    keys["store.url"] = fresh_store("sqlite");
  }
  extensions.services["fussy"] = [this](const StepContext& step) {
    if (!released) throw std::runtime_error("not yet");
    return step.document;
  };
  Node& node = start("a", {{"process.p.steps", "mark,fussy"}});
  const std::vector<InstanceId> ids = submit_many(node, "p", 3);
  node.wait(ids, patience);
  released = true;
  CHECK(node.resume({.ids = {ids[0]}}) == 1);
  CHECK(node.terminate({.ids = {ids[1]}}) == 1);
  CHECK(node.restart({.states = {InstanceState::halted}}) == 1);
  CHECK(result_of(node, ids[0]) == "in a");
  CHECK(result_of(node, ids[2]) == "in a");
  CHECK(outcomes(node, ids[0]) == Lines{"mark ok", "fussy failed", "resumed", "fussy ok"});
  CHECK(outcomes(node, ids[2]) ==
        Lines{"mark ok", "fussy failed", "restarted", "mark ok", "fussy ok"});
  CHECK(node.resume({}) == 0);
}

TEST_CASE_FIXTURE(Nodes, "terminate cancels running steps and empties queues, on any node") {
  SUBCASE("memory") {}
  SUBCASE("sqlite") {
    keys["store.url"] = fresh_store("sqlite");
  }
  Node& a = start("a");
  Node& b = start("b");
  await_cluster();
  submit_many(a, "hold", 12);
  REQUIRE(eventually([&] { return holding == 4; }));
  CHECK(a.terminate({}) == 12);
  CHECK(
      eventually([&] { return holding == 0 && a.status().in_memory + b.status().in_memory == 0; }));
  CHECK(a.count() == std::map<InstanceState, std::int64_t>{{InstanceState::terminated, 12}});
}

TEST_CASE_FIXTURE(Nodes, "wait returns at its timeout, and leaves out what does not exist") {
  Node& node = start("a");
  const InstanceId held = node.submit("hold", "");
  const InstanceId done = node.submit("echo", "");
  ended(node, done);
  const std::vector<Instance> seen = node.wait({held, 1, done}, 10ms);
  REQUIRE(seen.size() == 2);
  CHECK(seen[0].state == InstanceState::running);
  CHECK(seen[1].state == InstanceState::completed);
}

TEST_CASE_FIXTURE(Nodes, "finished instances are purged, and halted ones kept") {
  Node& node = start(
      "a", {{"store.keepFinished", "1s"}, {"process.p.steps", "no"}, {"step.no.command", "false"}});
  const InstanceId halted = node.submit("p", "");
  ended(node, halted);
  const InstanceId completed = node.submit("echo", "");
  CHECK(eventually([&] { return !node.find(completed); }));
  CHECK(node.find(halted).has_value());
}

TEST_CASE_FIXTURE(Nodes, "a drain refuses new work, finishes its steps and loses nothing") {
  keys["process.hold.preferredNode"] = "b";
  SUBCASE("memory") {}
  SUBCASE("sqlite") {
    keys["store.url"] = fresh_store("sqlite");
  }
  Node& a = start("a");
  Node& b = start("b");
  await_cluster();
  const std::vector<InstanceId> ids = submit_many(a, "hold", 10);
  REQUIRE(eventually([&] { return status_of(b, "b").queues[3].running == 2; }));
  b.drain();
  CHECK_FALSE(b.ready());
  CHECK_THROWS_AS(b.submit("echo", ""), Unavailable);
  CHECK_FALSE(b.wait_stopped(20ms));
  CHECK(eventually([&] { return status_of(a, "b").state == NodeState::draining; }));
  released = true;
  CHECK(b.wait_stopped(patience));
  a.wait(ids, patience);
  for (const InstanceId id : ids) CHECK(outcomes(a, id) == Lines{"hold ok"});
}

TEST_CASE_FIXTURE(Nodes, "stop cancels the steps, and the next run recovers them") {
  keys["store.url"] = fresh_store("sqlite");
  keys["process.hold.recovery"] = "resume";
  Node& first = start("a");
  const InstanceId id = first.submit("hold", "in");
  REQUIRE(eventually([&] { return holding == 1; }));
  first.stop();
  CHECK(holding == 0);
  released = true;
  Node& second = start("a");
  CHECK(result_of(second, id) == "in");
  CHECK(outcomes(second, id) == Lines{"interrupted", "hold ok"});
}

TEST_CASE_FIXTURE(Nodes, "a node may be drained or dropped before it starts") {
  Node& node = nodes.emplace_back(NodeOptions{{}, keys, extensions});
  CHECK_THROWS_AS(node.submit({{"echo"}}, 1ms), Unavailable);
  SUBCASE("dropped") {}
  SUBCASE("drained") {
    node.drain();
    node.start();
    CHECK(node.wait_stopped(patience));
  }
  CHECK_FALSE(node.ready());
}

TEST_CASE_FIXTURE(Nodes, "without a shared store a second node of one name is still refused") {
  keys["node.lease"] = "500";
  keys["property_string"] = "SHARED_LOOPBACK";
  start("a");
  CHECK_THROWS_WITH(start("a"), doctest::Contains("another running node is named a"));
}

TEST_CASE_FIXTURE(Nodes, "queues are paused and settings changed on one node or all") {
  Node& a = start("a");
  Node& b = start("b");
  await_cluster();
  CHECK(a.pause_queue(4, true, all_nodes).size() == 2);
  const std::vector<InstanceId> ids = submit_many(a, "hold", 8);
  CHECK(a.configure({{"noapp.MaxThreads", "5"}}, "b").at(0).error == "");
  CHECK(b.settings().at("MaxThreads") == "5");
  CHECK(a.settings().at("MaxThreads") == "2");
  CHECK(holding == 0);
  a.pause_queue(4, false, "b");
  CHECK(eventually([&] { return holding == 5; }));
  released = true;
  for (const Instance& instance : a.wait(ids, patience)) CHECK(instance.node == "b");
  CHECK(eventually([&] { return status_of(b, "a").handed_to["b"] == 8; }));
  CHECK(status_of(b, "a").queues[3].paused);

  const std::string active = "jppf.node.throttling.memory.threshold.active";
  b.configure({{active, "true"}, {"node.memoryLimit", "1M"}}, "a");
  CHECK(eventually([&] { return status_of(b, "a").state == NodeState::throttled; }));
  b.configure({{active, "false"}}, all_nodes);
  CHECK(eventually([&] { return status_of(b, "a").state == NodeState::active; }));
  CHECK(a.status().views.back().members.size() == 2);
}

TEST_CASE_FIXTURE(Nodes, "a wrong change is refused whole") {
  Node& a = start("a");
  Node& b = start("b", {{"MinPoolSize.4", "2"}});
  await_cluster();
  CHECK_THROWS_AS(a.configure({{"MaxThreads", "9"}, {"DistributionThreshold", "101"}}),
                  ConfigError);
  CHECK_THROWS_AS(a.configure({{"MaxThreads", "9"}, {"store.url", "memory"}}, all_nodes),
                  ConfigError);
  CHECK_THROWS_AS(a.configure({{"DistributionOnWeight", "true"}}), ConfigError);
  CHECK_THROWS_AS(a.configure({{"MaxThreads", "9"}}, "nobody"), ConfigError);
  CHECK_THROWS_AS(a.pause_queue(10, true), ConfigError);
  CHECK(a.settings().at("MaxThreads") == "2");
  CHECK(a.configure({{"MaxThreads", "1"}}, "b").at(0).error ==
        "MaxThreads is wrong: the MinPoolSize keys reserve 2 threads");
  CHECK(b.settings().at("MaxThreads") == "2");
}

}  // namespace
}  // namespace covey::test
