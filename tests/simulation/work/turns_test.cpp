#include "bpml_scene.h"
#include "scheduler/recovery/control.h"
#include "store/pauses.h"

namespace covey::test {
namespace {

struct Turns : BpmlScene {
  Turns() { define("work").recovery = store::Recovery::resume; }

  void limit_step(const std::string& step, const store::Limit& limit) {
    catalog.rules[store::limit_rule]["partner"] = store::encode(limit);
    catalog.rules[store::step_limits_rule][step] = "partner";
  }
  void pause(const store::StoredPause& pause) {
    stores.front().edit_settings([&](auto& all) { store::set_pause(all, pause); });
    time.run_for(600ms);
  }
  store::WallTime in(Duration span) const { return (time.now().time_since_epoch() + span) / 1ms; }
  /// When each run of the step began, earliest first.
  std::vector<TimePoint> starts_of(const std::string& step) const {
    std::vector<TimePoint> times;
    for (const auto& [id, record] : records) {
      for (const sim::Record::Start& start : record.starts) {
        if (start.step == step) times.push_back(start.time);
      }
    }
    std::ranges::sort(times);
    return times;
  }
  /// Checks that no more than `count` runs of the step began within any `span`.
  void check_spacing(const std::string& step, std::size_t count, Duration span) const {
    const std::vector<TimePoint> times = starts_of(step);
    REQUIRE(times.size() > count);
    for (std::size_t i = count; i < times.size(); ++i) REQUIRE(times[i] - times[i - count] >= span);
  }
};

TEST_CASE_FIXTURE(Turns, "a limit binds a node that lacks it, and what waits holds no thread") {
  define("other").steps.front().name = "free";
  add("n2");
  limit_step("s1", {2});
  add("n1");
  time.run_for(2s);
  send("n2", 40, 1s);
  const TimePoint began = time.now();
  const InstanceId other = send("n2", 1, 1ms, "other").front();
  time.run_for(500ms);
  CHECK(row(other).state == State::completed);
  CHECK(count(State::limited) == 38);
  CHECK(why_waiting("n1", other - 1) == "it waits for the limit partner");
  CHECK((*this)["n1"].scheduler.instances_in_memory() +
            (*this)["n2"].scheduler.instances_in_memory() ==
        2);
  kill((*this)["n1"]);
  REQUIRE(run_out());
  CHECK(time.now() - began < 23s);
  CHECK(starts_of("s1").back() - began >= 19s);
}

TEST_CASE_FIXTURE(Turns, "a rate holds over all nodes, and is nearly reached") {
  limit_step("s1", {0, {10, 1000}});
  start(3);
  const TimePoint began = time.now();
  for (const char* node : {"n1", "n2", "n3"}) send(node, 50, 1ms);
  finish();
  check_spacing("s1", 10, 990ms);
  CHECK(time.now() - began < 17s);
}

TEST_CASE_FIXTURE(Turns, "a step is limited wherever it stands") {
  std::string step = "s2";
  SUBCASE("in a process that is saved only at its ends") {
    define("work", 3).save_each_step = false;
  }
  SUBCASE("as an on-fault step") {
    process::StepDefinition& first = catalog.at("work").steps.front();
    const process::StepDefinition handler = sim::plain_process("", 2).steps.back();
    first.service = [](const StepContext&) -> Bytes { throw PermanentFailure("no"); };
    first.on_fault = std::make_shared<process::StepDefinition>(handler);
    first.continue_after_fault = true;
    limit_step(step, {1});
    pause({PauseKind::limit, "partner"});
    start(1);
    const InstanceId id = send("n1", 1, 1ms).front();
    time.run_for(1s);
    CHECK(row(id).state == State::limited);
    pause({PauseKind::limit, "partner", "", 0});
    return finish();
  }
  SUBCASE("in parallel branches") {
    step = "work";
    define_bpml("work",
                "<all>" + operation("work") + operation("work") + operation("work") + "</all>");
  }
  limit_step(step, {1});
  start(2);
  send("n1", 6, 100ms);
  finish(3);
  check_spacing(step, 1, 100ms);
}

TEST_CASE_FIXTURE(Turns,
                  "a paused process starts no step, also after a restart, until its pause ends") {
  define("work", 2).recovery = store::Recovery::resume;
  start(1);
  const InstanceId id = send("n1", 1, 2s).front();
  const TimePoint ends = time.now() + 1min;
  pause({PauseKind::process, "work", "", in(1min)});
  send("n1", 30, 1ms);
  time.run_for(5s);
  CHECK(why_waiting("n1", id) == "its process is paused");
  kill((*this)["n1"]);
  add("n1");
  finish(2);
  CHECK(starts_of("s2").front() >= ends - 1ms);
  CHECK(time.now() < ends + 4s);
}

TEST_CASE_FIXTURE(Turns,
                  "a queue's pause on one node outlasts that node's restart, and ends by itself") {
  start(1);
  const TimePoint ends = time.now() + 1min;
  store_up = false;
  (*this)["n1"].scheduler.pauses().order(4, in(1min), false);
  time.run_for(100ms);
  store_up = true;
  REQUIRE(run_until([&] { return (*this)["n1"].scheduler.pauses().saved(); }));
  send("n1", 1, 1ms);
  kill((*this)["n1"]);
  add("n1");
  finish();
  CHECK(starts_of("s1").front() >= ends - 1ms);
}

TEST_CASE_FIXTURE(Turns, "a halted instance holds back its order key alone, until it is skipped") {
  catalog.at("work").steps.front().service = [](const StepContext& step) {
    return step.instance == 1 ? throw PermanentFailure("wrong") : step.document;
  };
  start(2);
  const std::vector<InstanceId> held = submit((*this)["n1"], "work", 10ms, 3, "a");
  submit((*this)["n2"], "work", 10ms, 3, "b");
  time.run_for(10s);
  CHECK(count(State::completed) == 3);
  CHECK(why_waiting("n2", held[2]) == "it waits for its order key a");
  kill((*this)["n1"]);
  store::Transaction skip{
      .changes = {*scheduler::control(row(held[0]), scheduler::Action::skip, "n2")}};
  stores.front().commit(skip);
  REQUIRE(run_out());
  CHECK(first_start(held[2]).time >= first_start(held[1]).time + 10ms);
}

TEST_CASE_FIXTURE(Turns, "a retry may wait for more than a day") {
  process::StepDefinition& step = catalog.at("work").steps.front();
  step.retries = 1;
  step.retry_delay = 72h;
  step.service = [](const StepContext& context) {
    return context.attempt == 1 ? throw Error("down") : context.document;
  };
  start(1);
  const InstanceId id = send("n1", 1, 1ms).front();
  for (const Duration offset : {0h, 71h}) {
    wall_clock_offset = offset;
    time.run_for(5s);
    CHECK(row(id).state == State::sleeping);
  }
  wall_clock_offset = 72h;
  finish(2);
}

/// Its process sets an attribute, awaits a signal that is named by it, and goes on.
struct Awaiting : Turns {
  Awaiting() {
    process::ProcessDefinition& process = define("work", 3);
    process.recovery = store::Recovery::restart;
    process.steps[0].service = [](const StepContext& step) {
      (*step.attributes)["order"] = std::to_string(step.instance);
      return step.document;
    };
    process.steps[1].awaits = "ack {order}";
    process.steps[1].timeout = 1min;
  }

  void signal(InstanceId id) {
    store::Transaction transaction{
        .signals = {{store::user_signal_key(fmt::format("ack {}", id)), Bytes("yes")}}};
    stores.front().commit(transaction);
  }
  std::string result(InstanceId id) {
    return std::string(stores.front().documents(std::array{row(id).document}).front()->view());
  }
};

TEST_CASE("a signal reaches its instance whenever it comes, and whenever the node is killed") {
  for (Duration signal_at{}; signal_at < 16ms; signal_at += 3ms) {
    for (Duration kill_at{}; kill_at < 20ms; kill_at += 2ms) {
      Awaiting scene;
      scene.start(2);
      const InstanceId id = scene.send("n1", 1, 2ms).front();
      scene.time.after(signal_at, nullptr, [&] { scene.signal(id); });
      scene.time.after(kill_at, nullptr, [&] { scene.kill(scene["n1"]); });
      REQUIRE(scene.run_out(10s));
      CHECK(scene.result(id) == "yes");
      CHECK(scene.stores.front().signals().empty());
    }
  }
}

TEST_CASE_FIXTURE(Awaiting, "an instance that has taken a signal goes on with no interruption") {
  catalog.at("work").recovery = store::Recovery::manual;
  start(1);
  const InstanceId id = send("n1", 1, 1ms).front();
  SUBCASE("early") {}
  SUBCASE("late") {
    time.run_for(1s);
  }
  signal(id);
  REQUIRE(run_out(5s));
  CHECK(row(id).state == State::completed);
}

TEST_CASE_FIXTURE(Awaiting,
                  "at its deadline a wait fails, and after a resume it takes the late signal") {
  start(1);
  const InstanceId id = send("n1", 1, 1ms).front();
  time.run_for(59s);
  CHECK(why_waiting("n1", id).starts_with("it waits for the signal ack 1 until"));
  CHECK((*this)["n1"].scheduler.instances_in_memory() == 0);
  time.run_for(2s);
  CHECK(row(id).error == "step s2: the signal ack 1 did not come in time");
  signal(id);
  store::Transaction resume{
      .changes = {*scheduler::control(row(id), scheduler::Action::resume, "n1")}};
  stores.front().commit(resume);
  REQUIRE(run_out(5s));
  CHECK(result(id) == "yes");
}

}  // namespace
}  // namespace covey::test
