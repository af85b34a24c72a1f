#include "scheduler/recovery/control.h"

#include "fixture.h"

namespace covey::store {

using scheduler::Action;
using scheduler::control;
using scheduler::edit_all;
using scheduler::take_over;
using scheduler::Takeover;

namespace {

Takeover takeover_by_b(Store& store, const std::string& from) {
  return {.fence = store.acquire(node_lease("b"), "two").fence(),
          .from = from,
          .heir = [](const Instance&) { return "b"; }};
}

}  // namespace

TEST_CASE("a takeover moves waiting work and treats running work by its recovery level") {
  TestStore store(each_store());
  const auto running = [&](Recovery level, int attempts = 1) {
    Instance row = store.add(Instance{.owner = "a", .recovery = level});
    row.state = State::running;
    row.position = "2";
    row.attempts = attempts;
    return store.apply({row, Bytes("half")}).instance;
  };
  const Instance manual = running(Recovery::manual), resume = running(Recovery::resume),
                 restart = running(Recovery::restart), terminate = running(Recovery::terminate),
                 deadly = running(Recovery::resume, 3);
  Transaction backlog{.submissions = std::vector(1001, submission())};
  store.commit(backlog);

  CHECK(take_over(store, takeover_by_b(store, "a")) == 1006);
  CHECK(store.absent_owners().empty());
  CHECK(store.tally({.states = {State::waiting}, .owner = "b"}).at(0).count == 1003);
  CHECK(store.find(manual.id)->state == State::interrupted);
  CHECK(store.find(terminate.id)->state == State::terminated);
  CHECK(store.find(deadly.id)->state == State::interrupted);
  CHECK(store.find(deadly.id)->error.ends_with("started 3 times"));
  CHECK(store.find(resume.id)->position == "2");
  CHECK(store.text(store.find(resume.id)->document) == "half");
  CHECK(store.find(restart.id)->position.empty());
  CHECK(store.text(store.find(restart.id)->document) == "text");
  CHECK(store.history(resume.id).back().outcome == "interrupted");
  CHECK(store.apply({resume, Bytes("from the dead")}).verdict == Verdict::conflict);
}

TEST_CASE("nothing is taken from a node that holds its lease, nor by one that has lost its own") {
  TestStore store(each_store());
  const Instance row = store.add();
  const Takeover takeover = takeover_by_b(store, "a");
  const Lease back = store.acquire(node_lease("a"), "one");
  CHECK(take_over(store, takeover) == 0);

  store.release(back.fence());
  store.release(takeover.fence);
  CHECK_THROWS_AS(take_over(store, takeover), Fenced);
  CHECK(store.find(row.id) == row);
}

TEST_CASE("a row that changes during a bulk edit is judged again") {
  TestStore store(each_store());
  const Instance first = store.add(), second = store.add();
  bool raced = false;
  const auto edited = edit_all(store, {}, {}, [&](const Instance& row) {
    if (!std::exchange(raced, true)) {
      store.move(first, State::running);
      store.move(second, State::completed);
    }
    return control(row, Action::terminate, "b");
  });
  CHECK(edited == 1);
  CHECK(store.find(first.id)->state == State::terminated);
  CHECK(store.find(second.id)->state == State::completed);
}

TEST_CASE("each of the operator's actions applies to its own states") {
  const auto states_for = [](Action action) {
    std::string names;
    for (int state = 0; state <= static_cast<int>(State::terminated); ++state) {
      const Instance row{.state = static_cast<State>(state)};
      if (control(row, action, "b")) names.append(to_string(row.state)).append(" ");
    }
    return names;
  };
  CHECK(states_for(Action::resume) == "halted interrupted ");
  CHECK(states_for(Action::restart) == "halted interrupted completed terminated ");
  CHECK(states_for(Action::terminate) == "waiting running halted interrupted ");
}

}  // namespace covey::store
