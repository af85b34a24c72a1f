#include "scene.h"
#include "scheduler/recovery/control.h"

namespace covey::test {
namespace {

/// Its one step fails at the first attempt, and is tried again after a minute.
struct BackOff : Scene {
  BackOff() {
    step.retries = 1;
    step.retry_delay = 1min;
    step.service = [](const StepContext& context) {
      if (context.attempt == 1) throw std::runtime_error("the partner is down");
      return context.document;
    };
  }

  void check_retried(InstanceId id, const std::string& node) {
    REQUIRE(run_until([&] { return records.at(id).starts.size() == 2; }));
    const sim::Record::Start& retry = records.at(id).starts.back();
    CHECK(retry.node == node);
    CHECK(retry.time - first_start(id).time >= 59s);
  }

  process::StepDefinition& step = catalog.at("work").steps.front();
};

TEST_CASE_FIXTURE(BackOff, "without a shared store, a draining peer returns what backs off") {
  settings.store_outlives_node = false;
  step.preferred_nodes = runtime::NodeSet("n2");
  start(2);
  const InstanceId id = send("n1", 1, 1s).front();
  SUBCASE("already") {
    time.run_for(2s);
  }
  SUBCASE("after its last step") {
    time.run_for(400ms);
  }
  (*this)["n2"].scheduler.drain();
  REQUIRE(run_until([&] { return !(*this)["n2"].process->alive; }, 2s));
  check_retried(id, "n1");
  finish(2);
}

TEST_CASE_FIXTURE(BackOff, "without a shared store, a drain passes on its own back-offs") {
  settings.store_outlives_node = false;
  start(2);
  const InstanceId id = send("n1", 1, 1s).front();
  time.run_for(2s);
  SUBCASE("to a peer") {
    (*this)["n1"].scheduler.drain();
    check_retried(id, "n2");
    CHECK(logged("n1", "no peer took") == 0);
  }
  SUBCASE("or says that the peer refused") {
    load_delay = 10s;
    (*this)["n2"].scheduler.pause(4, true);
    (*this)["n1"].scheduler.drain();
    time.run_for(1s);
    CHECK(counters("n1").offers_refused == 1);
    CHECK(records.at(id).starts.size() == 1);
    CHECK(logged("n1", "1 waiting instances that no peer took") == 1);
  }
  CHECK(!(*this)["n1"].process->alive);
}

TEST_CASE_FIXTURE(BackOff, "a restart does not wait out the back-off of the terminated run") {
  start(1);
  const InstanceId id = send("n1", 1, 1s).front();
  time.run_for(2s);
  const auto control = [&](scheduler::Action action) {
    store::Transaction transaction{.changes = {*scheduler::control(row(id), action, "n1")}};
    return stores.front().commit(transaction).changes.front().instance;
  };
  (*this)["n1"].scheduler.withdrawn({control(scheduler::Action::terminate)});
  (*this)["n1"].scheduler.revived({control(scheduler::Action::restart)});
  time.run_for(100ms);
  CHECK(records.at(id).starts.size() == 2);
}

TEST_CASE_FIXTURE(BackOff, "many back-offs are no load, and memory holds a window of them") {
  settings.window = 32;
  start(1);
  send("n1", 100, 1ms);
  time.run_for(5s);
  scheduler::Scheduler& own = (*this)["n1"].scheduler;
  CHECK(own.instances_in_memory() == 32);
  int sweeping = 0;
  for (int look = 0; look < 100; ++look) {
    time.run_for(37ms);
    sweeping += own.depth(4) > 0 ? 1 : 0;
  }
  CHECK(sweeping < 10);
  finish(2);
}

}  // namespace
}  // namespace covey::test
