#include <algorithm>
#include <future>
#include <random>

#include "fixture.h"
#include "store/cluster_settings.h"
#include "store/pauses.h"
#include "store/rules.h"

namespace covey::store {
namespace {

Submission ordered(const std::string& key) {
  Submission item = submission();
  item.instance.order_key = key;
  return item;
}

/// A store with the limit `partner`, and a clock that the test moves.
struct LimitedStore : TestStore {
  LimitedStore(const std::string& url, const Limit& limit) : TestStore(url) {
    declare_limit("a", limit);
  }

  void declare_limit(const std::string& node, const Limit& limit,
                     const std::string& name = "partner") {
    declared[node][name] = encode(limit);
    edit_settings(
        [&](auto& all) { declare_rules(all, limit_rule, node, {"a", "b"}, declared[node]); });
  }
  Outcomes commit_now(std::vector<Change> changes) {
    Transaction transaction{
        .owner = "a", .changes = std::move(changes), .now = time, .wake = {"partner"}};
    return commit(transaction);
  }
  Instance start(Instance row, const std::string& limits = "partner") {
    row.state = State::running;
    ++row.attempts;
    return commit_now({{.instance = row, .limits = limits}}).changes.at(0).instance;
  }
  /// Returns the rows that its end has woken.
  std::vector<Instance> complete(Instance row) {
    row.state = State::completed;
    return commit_now({{row}}).readied;
  }

  WallTime time = 1'000'000;
  std::map<std::string, std::map<std::string, std::string>> declared;
};

TEST_CASE("the turn of an order key passes from each instance to the next") {
  TestStore store(each_store());
  Transaction three{.submissions = {ordered("k"), ordered("k"), ordered("other")}};
  const Outcomes added = store.commit(three);
  const Instance first = added.submissions[0].instance;
  const Instance second = added.submissions[1].instance;
  const Instance third = store.add(ordered("k"));
  CHECK(store.ids({.states = {State::held}}) == Ids{second.id, third.id});
  CHECK(store.order_keys({"k", "none"}, true).at("k").count == 3);

  const Instance halted = store.move(first, State::halted);
  CHECK(store.move(second, State::waiting).state == State::held);
  store.move(*store.find(second.id), State::terminated);
  CHECK(store.find(third.id)->state == State::held);
  const Instance finished = store.move(halted, State::completed);
  CHECK(store.find(third.id)->state == State::waiting);

  Change restart{.instance = finished, .rewind = true};
  restart.instance.state = State::waiting;
  CHECK(store.apply(restart).instance.state == State::held);
  store.move(*store.find(third.id), State::completed);
  CHECK(store.move(*store.find(first.id), State::completed).epoch == 6);
  CHECK(store.order_keys({"k"}, true).empty());
  CHECK(store.add(ordered("k")).state == State::waiting);
}

TEST_CASE("several instances of one order key may end in one transaction") {
  TestStore store(each_store());
  Transaction end;
  for (int i = 0; i < 5; ++i) end.changes.push_back({store.add(ordered("k"))});
  const InstanceId last = store.add(ordered("k")).id;
  for (Change& change : end.changes) change.instance.state = State::terminated;
  end.changes[0].step_ends_by = 77;
  store.commit(end);
  CHECK(store.find(last)->state == State::sleeping);
  CHECK(store.find(last)->not_before == 77);
}

TEST_CASE("no instance of an order key starts while a cancelled step may still run") {
  TestStore store(each_store());
  Change cancel{.instance = store.add(ordered("k")), .step_ends_by = wall_time() + 3'600'000};
  cancel.instance.state = State::terminated;
  store.apply(cancel);
  const Instance second = store.add(ordered("k"));
  const InstanceId third = store.add(ordered("k")).id;
  CHECK(second.state == State::sleeping);
  store.move(second, State::terminated);
  CHECK(store.find(third)->not_before == cancel.step_ends_by);
  CHECK(store.add(ordered("other")).state == State::waiting);
}

TEST_CASE("submitters that race with the end of a key's last instance leave none held for ever") {
  const std::string url = each_database();
  TestStore store(url);
  constexpr int each = 40;
  const auto submit = [&] {
    TestStore own(url);
    for (int i = 0; i < each; ++i) own.add(ordered("k"));
  };
  std::array submitters{std::async(std::launch::async, submit),
                        std::async(std::launch::async, submit)};
  Ids finished;
  for (const TimePoint end = Clock::now() + TestStore::patience;
       std::ssize(finished) < 2 * each && Clock::now() < end;) {
    const std::vector<Instance> waiting =
        store.list({.states = {State::waiting}, .owner = "a", .queue = 4});
    REQUIRE(waiting.size() <= 1);
    for (const Instance& row : waiting) finished.push_back(store.move(row, State::completed).id);
  }
  CHECK(finished.size() == 2 * each);
  CHECK(std::ranges::is_sorted(finished));
}

/// Each transaction adds to one of three keys or restarts an instance, and ends some that are
/// there.
void add_and_end_at_random(const std::string& url, unsigned seed) {
  TestStore store(url);
  std::mt19937 random(seed);
  for (int round = 0; round < 50; ++round) {
    Transaction transaction;
    if (random() % 2 == 0) transaction.submissions.push_back(ordered(std::to_string(random() % 3)));
    for (Instance row : store.list({}, {.limit = 6, .newest_first = true})) {
      const bool restarts = is_finished(row.state);
      if (random() % (restarts ? 20 : 3) != 0) continue;
      row.state = restarts ? State::waiting : State::terminated;
      transaction.changes.push_back({.instance = row, .rewind = restarts});
    }
    store.commit(transaction);
    std::map<std::string, int> with_turn;
    for (const Instance& row : store.list({}, {.limit = 1000})) {
      if (!is_finished(row.state)) with_turn[row.order_key] += row.state != State::held ? 1 : 0;
    }
    for (const auto& [key, count] : with_turn) CHECK(count == 1);
  }
}

TEST_CASE("one instance of each key has the turn, while many add, end and restart at once") {
  const std::string url = each_database();
  const TestStore store(url);
  std::vector<std::future<void>> writers;
  for (const unsigned seed : {1U, 2U, 3U, 4U})
    writers.push_back(std::async(std::launch::async, add_and_end_at_random, url, seed));
  for (auto& writer : writers) writer.get();
}

TEST_CASE("a start past a limit waits, uses up no attempt, and is woken before newcomers") {
  LimitedStore store(each_store(), {2});
  const Instance one = store.start(store.add());
  const Instance two = store.start(store.add());
  const Instance three = store.start(store.add());
  CHECK(two.state == State::running);
  CHECK(three.state == State::limited);
  CHECK(three.attempts == 0);

  const std::vector<Instance> woken = store.complete(one);
  REQUIRE(woken.size() == 1);
  CHECK(woken[0].id == three.id);
  const Instance newcomer = store.start(store.add());
  CHECK(newcomer.state == State::limited);
  CHECK(store.start(woken[0]).state == State::running);

  store.move(newcomer, State::terminated);
  store.move(two, State::interrupted);
  const LimitUse use = store.limit_uses().at("partner");
  CHECK(use.running == 1);
  CHECK(use.waiting == 0);
}

TEST_CASE("a step takes all of its limits or none") {
  LimitedStore store(each_store(), {5});
  store.declare_limit("a", {1}, "step.send");
  const Instance first = store.start(store.add(), "partner\nstep.send");
  CHECK(store.start(store.add(), "partner\nstep.send").limits == "step.send");
  CHECK(store.limit_uses().at("partner").running == 1);
  CHECK(store.start(store.complete(first).at(0), "partner\nstep.send").state == State::running);
}

TEST_CASE("a cancelled step keeps its place in a limit for a while") {
  LimitedStore store("memory", {1});
  Change cancel{.instance = store.start(store.add()),
                .step_ends_by = store.time + 8000,
                .step_ends_in = 8000};
  cancel.instance.state = State::terminated;
  store.apply(cancel);
  CHECK(store.start(store.add()).state == State::limited);
  store.time += 7999;
  CHECK(store.commit_now({}).readied.empty());
  ++store.time;
  CHECK(store.commit_now({}).readied.size() == 1);
}

TEST_CASE("room is kept only briefly for a woken instance that does not start") {
  LimitedStore store("memory", {1});
  const Instance first = store.start(store.add());
  store.start(store.add());
  const InstanceId third = store.start(store.add()).id;
  store.complete(first);
  CHECK(store.commit_now({}).readied.empty());
  store.time += 1000;
  CHECK(store.commit_now({}).readied.at(0).id == third);
}

TEST_CASE(
    "a rate allows its count in any period and nearly all of it, even if the clock goes back") {
  for (const Rate rate : {Rate{1, 1000}, Rate{7, 1000}, Rate{500, 1000}, Rate{100, 20'000}}) {
    const Limit limit{0, rate};
    LimitUse use;
    std::vector<WallTime> starts;
    const WallTime end = 100'000 + 20 * rate.period_ms;
    for (WallTime now = 100'000; now < end; now += 7) {
      use.expire(limit, now);
      for (; use.room(limit, now) > 0; use.start(limit, now)) starts.push_back(now);
    }
    for (std::size_t i = rate.count; i < starts.size(); ++i)
      REQUIRE(starts[i] - starts[i - rate.count] > rate.period_ms);
    CHECK(std::ssize(starts) >= 19 * rate.count);
    use.expire(limit, 10);
    use.expire(limit, 10 + 2 * rate.period_ms);
    CHECK(use.room(limit, 10 + 2 * rate.period_ms) > 0);
  }
}

TEST_CASE(
    "the strictest declared limit is in force, and outlasts its node until another drops it") {
  ClusterSettings settings;
  const auto declare = [&](const char* node, const std::set<std::string>& running,
                           std::int64_t concurrency) {
    std::map<std::string, std::string> values;
    if (concurrency != 0) values["partner"] = encode(Limit{concurrency});
    declare_rules(settings, limit_rule, node, running, values);
    return limit_in(settings, "partner", 0).concurrency;
  };
  CHECK(declare("a", {"a"}, 2) == 2);
  CHECK(declare("b", {"a", "b"}, 9) == 2);
  CHECK(declare("stranger", {"stranger"}, 0) == 2);
  CHECK(declare("a", {"a", "b"}, 0) == 9);
  CHECK(declare("a", {"a"}, 20) == 20);
  CHECK(declare("a", {"a"}, 0) == 0);
  CHECK(settings.empty());
}

TEST_CASE("where nodes give different rates, the one in force keeps both") {
  ClusterSettings settings;
  declare_rules(settings, limit_rule, "a", {"a", "b"}, {{"partner", encode(Limit{0, {2, 1000}})}});
  declare_rules(settings, limit_rule, "b", {"a", "b"},
                {{"partner", encode(Limit{0, {100, 60'000}})}});
  CHECK(limit_in(settings, "partner", 0).rate.text() == "2/1200ms");
}

TEST_CASE("a process whose short retention is taken out follows the cluster's again") {
  ClusterSettings settings;
  declare_rules(settings, keep_finished_rule, "a", {"a"}, {{"order", "1h"}});
  propose_process_retention(settings, {{"order", std::chrono::hours(1)}}, {});
  CHECK(process_retention(settings).at("order") == std::chrono::hours(1));
  declare_rules(settings, keep_finished_rule, "a", {"a"}, {});
  CHECK(process_retention(settings).at("order") == Retention().finished);
  propose_process_retention(settings, {{"order", std::nullopt}}, {});
  CHECK(process_retention(settings).empty());
}

TEST_CASE("a pause ends at its time, and one for all nodes replaces those for single nodes") {
  ClusterSettings settings;
  set_pause(settings, {PauseKind::process, "a@b", "", 50});
  set_pause(settings, {PauseKind::queue, "4", "n@1"});
  CHECK(limit_in(settings, "process.a@b", 49).paused);
  CHECK_FALSE(limit_in(settings, "process.a@b", 50).paused);
  CHECK(pauses_in(settings, 0).at(0).node == "n@1");
  CHECK(pauses_in(settings, 0).at(1).name == "a@b");
  set_pause(settings, {PauseKind::queue, "4", "", 0});
  CHECK(pauses_in(settings, 50).empty());
}

}  // namespace
}  // namespace covey::store
