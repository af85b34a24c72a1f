// Submissions' keys, and how long they and their instances are kept.
#include <future>

#include "fixture.h"
#include "store/cluster_settings.h"

namespace covey::store {

using namespace std::chrono_literals;

TEST_CASE("a key and document are taken once within a process") {
  TestStore store(each_store());
  Transaction transaction{.submissions = {submission("1", "k"), submission("1", "k"),
                                          submission("3", "k"), submission("4"), submission("4")}};
  transaction.submissions[2].instance.process = "invoice";
  const auto outcomes = store.commit(transaction).submissions;
  CHECK(outcomes[1].verdict == Verdict::duplicate);
  CHECK(outcomes[1].instance.id == outcomes[0].instance.id);

  const Instance changed = store.apply({outcomes[0].instance, Bytes("output")}).instance;
  const Outcome again = store.offer(submission("1", "k"));
  CHECK(again.verdict == Verdict::duplicate);
  CHECK(again.instance == changed);
  CHECK(store.list({}).size() == 4);
}

TEST_CASE(
    "another document under a known key withholds its whole transaction, unless it is to run") {
  TestStore store(each_store());
  const Instance first = store.add(submission("1", "k"));
  Transaction transaction{.submissions = {submission("new", "n"), submission("2", "k")}};
  const auto outcomes = store.commit(transaction).submissions;
  CHECK(outcomes[0].verdict == Verdict::withheld);
  CHECK(outcomes[1].verdict == Verdict::changed);
  CHECK(outcomes[1].instance.id == first.id);
  CHECK(store.ids({}) == Ids{first.id});

  Submission second = submission("2", "k");
  second.run_if_changed = true;
  const Instance rerun = store.add(second);
  CHECK(store.ids({.process = "order", .key = "k"}) == Ids{first.id, rerun.id});
  CHECK(store.offer(second).instance.id == rerun.id);
  CHECK(store.offer(submission("1", "k")).instance.id == first.id);
}

TEST_CASE("a key outlives its instance until it is purged itself") {
  TestStore store(each_store());
  const Instance ended = store.move(store.add(submission("1", "k")), State::terminated);
  store.add(submission("1", "unfinished"));
  CHECK(store.purge_keys(INT64_MAX) == 0);
  CHECK(store.purge(INT64_MAX) == 1);
  const Outcome again = store.offer(submission("1", "k"));
  CHECK((again.verdict == Verdict::duplicate && again.purged));
  CHECK((again.instance.id == ended.id && again.instance.state == State::terminated));
  CHECK(store.offer(submission("2", "k")).verdict == Verdict::changed);

  CHECK(store.purge_keys(ended.updated) == 0);
  CHECK(store.purge_keys(INT64_MAX) == 1);
  CHECK(store.offer(submission("2", "k")).applied());
}

TEST_CASE("of two nodes that race for a key with different documents, one is refused") {
  const std::string url = each_database();
  TestStore one(url);
  TestStore other(url);
  for (int round = 0; round < 20; ++round) {
    const std::string key = std::to_string(round);
    auto rival = std::async(std::launch::async, [&] { return other.offer(submission("2", key)); });
    CHECK(one.offer(submission("1", key)).applied() != rival.get().applied());
  }
}

TEST_CASE("a node can lengthen the retention, and only an operator can shorten it") {
  TestStore store(each_store());
  CHECK(propose_retention(store, {.finished = 1h}).finished == 1h);
  CHECK(propose_retention(store, {.finished = 5s}).finished == 1h);
  CHECK(propose_retention(store, {}).finished == Retention().finished);
  CHECK(choose_retention(store, {.finished = 5s}).finished == 5s);
  CHECK(propose_retention(store, {}).finished == 5s);
  CHECK(read_retention(store).keys == std::chrono::days(400));
}

}  // namespace covey::store
