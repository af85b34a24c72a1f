#include "nodes.h"
#include "runtime/command.h"

namespace covey::test {
namespace {

/// Fails until its third attempt.
Bytes third_time(const StepContext& step) {
  if (step.attempt < 3) throw std::runtime_error("attempt " + std::to_string(step.attempt));
  return step.document;
}

TEST_CASE_FIXTURE(Nodes, "services and commands pass the document on, saved at each step or not") {
  keys["process.p.steps"] = "mark, shout ,mark";
  keys["step.shout.command"] = "tr a-z A-Z";
  SUBCASE("step") {}
  SUBCASE("ends") {
    keys["process.p.persistence"] = "ends";
  }
  Node& node = start("a");
  const InstanceId id = node.submit("p", std::string("x\0y", 3));
  CHECK(result_of(node, id) == std::string("X\0Y A a", 7));
  CHECK(node.original(id)->size() == 3);
  CHECK(outcomes(node, id) == Lines{"mark ok", "shout ok", "mark ok"});
}

TEST_CASE_FIXTURE(Nodes, "a command gets its environment, and need not read a large document") {
  keys["process.p.steps"] = "env";
  keys["step.env.command"] = "sh -c 'printf \"$COVEY_NODE $COVEY_INSTANCE $COVEY_ATTEMPT\"'";
  Node& node = start("a");
  const InstanceId id = node.submit("p", std::string(1 << 20, 'x'));
  CHECK(result_of(node, id) == "a " + std::to_string(id) + " 1");
}

TEST_CASE_FIXTURE(Nodes, "a failed command halts with its error and its standard error") {
  keys["process.p.steps"] = "mark,bad,mark";
  keys["step.bad.command"] = "sh -c 'echo first >&2; echo no partner >&2; exit 3'";
  keys["process.missing.steps"] = "missing";
  keys["step.missing.command"] = "/no/such/program";
  Node& node = start("a");
  const Instance instance = ended(node, node.submit("p", "in"));
  CHECK(instance.state == InstanceState::halted);
  CHECK(instance.step_name == "bad");
  CHECK(instance.error == "step bad: sh exited with 3: no partner");
  CHECK(node.history(instance.id).back().detail == "first\nno partner\n");
  CHECK(node.document(instance.id)->view() == "in a");
  CHECK_THROWS_AS(node.submit("missing", ""), Unavailable);
}

TEST_CASE_FIXTURE(Nodes, "a step can say that its failure is permanent") {
  keys["process.p.steps"] = "refuse";
  keys["step.refuse.retries"] = "5";
  extensions.services["refuse"] = [](const StepContext&) -> Bytes {
    throw PermanentFailure("bad");
  };
  Node& node = start("a");
  const Instance instance = ended(node, node.submit("p", "in"));
  CHECK(instance.error == "step refuse: bad");
  CHECK(outcomes(node, instance.id) == Lines{"refuse failed"});
}

TEST_CASE_FIXTURE(Nodes, "a step that overruns its timeout fails") {
  keys["process.p.steps"] = "slow";
  keys["step.slow.timeout"] = "50ms";
  SUBCASE("a command") {
    keys["step.slow.command"] = "sh -c 'trap \"\" TERM; sleep 600'";
  }
  SUBCASE("a service") {
    keys["step.slow.service"] = "hold";
  }
  Node& node = start("a");
  const Instance instance = ended(node, node.submit("p", "in"));
  CHECK(instance.error == "step slow: timed out after 50 ms");
  CHECK(outcomes(node, instance.id) == Lines{"slow timed out"});
}

TEST_CASE_FIXTURE(Nodes, "a step is retried after doubling pauses") {
  extensions.services["flaky"] = third_time;
  keys.insert(
      {{"process.p.steps", "flaky"}, {"step.flaky.retryDelay", "40"}, {"step.flaky.retries", "2"}});
  Node& node = start("a");
  const TimePoint began = Clock::now();
  const InstanceId id = node.submit("p", "in");
  CHECK(result_of(node, id) == "in");
  CHECK(Clock::now() - began >= 115ms);
  CHECK(outcomes(node, id) == Lines{"flaky failed", "flaky failed", "flaky ok"});
}

TEST_CASE_FIXTURE(Nodes, "a back-off holds no thread") {
  extensions.services["flaky"] = third_time;
  keys.insert(
      {{"process.p.steps", "flaky"}, {"step.flaky.retryDelay", "1h"}, {"step.flaky.retries", "2"}});
  Node& node = start("a", {{"MaxThreads", "1"}});
  const InstanceId backing_off = node.submit("p", "in");
  CHECK(result_of(node, node.submit("echo", "next")) == "next");
  CHECK(node.find(backing_off)->state == InstanceState::waiting);
  CHECK(outcomes(node, backing_off) == Lines{"flaky failed"});
}

TEST_CASE_FIXTURE(Nodes, "the on-fault step runs once the retries are used up") {
  extensions.services["flaky"] = third_time;
  extensions.services["report"] = [](const StepContext& step) {
    return Bytes(std::string(step.error));
  };
  keys.insert({{"process.p.steps", "flaky,mark"},
               {"step.flaky.retryDelay", "0"},
               {"step.flaky.retries", "1"},
               {"step.flaky.onFault", "report"}});
  SUBCASE("and the process halts with its input") {
    Node& node = start("a");
    const Instance instance = ended(node, node.submit("p", "in"));
    CHECK(instance.state == InstanceState::halted);
    CHECK(instance.error == "step flaky: attempt 2");
    CHECK(outcomes(node, instance.id) == Lines{"flaky failed", "flaky failed", "report ok"});
    CHECK(node.document(instance.id)->view() == "in");
  }
  SUBCASE("or goes on with the handler's document") {
    Node& node = start("a", {{"step.flaky.continueAfterFault", "true"}});
    CHECK(result_of(node, node.submit("p", "in")) == "step flaky: attempt 2 a");
  }
  SUBCASE("and may fail too") {
    Node& node = start("a", {{"step.report.command", "false"}});
    CHECK(ended(node, node.submit("p", "in")).error ==
          "step flaky: attempt 2; then on-fault step report: false exited with 1");
  }
}

TEST_CASE_FIXTURE(Nodes,
                  "quick processes that share a thread do not wait for one that turns slow") {
  extensions.services["mostly-quick"] = [hold =
                                             extensions.services["hold"]](const StepContext& step) {
    return step.document.view() == "slow" ? hold(step) : step.document;
  };
  Node& node = start("a", {{"process.p.steps", "mostly-quick"}});
  node.wait(submit_many(node, "p", 200), patience);
  std::vector<Submission> mixed(50, {"p", Bytes("in")});
  mixed[3].document = Bytes("slow");
  node.submit(mixed);
  CHECK(eventually([&] { return node.count()[InstanceState::completed] == 249; }));
  released = true;
  CHECK(eventually([&] { return node.count()[InstanceState::completed] == 250; }));
}

TEST_CASE("a command line is split as a shell would, but nothing is expanded") {
  using runtime::split_command;
  CHECK(split_command(" a  'b c'\t\"d \\\" e\" f\\ g '' $HOME *") ==
        Lines{"a", "b c", "d \" e", "f g", "", "$HOME", "*"});
  CHECK_THROWS_AS(split_command("echo 'open"), ConfigError);
}

}  // namespace
}  // namespace covey::test
