// What every kind of store must do with instances.
#include <atomic>
#include <cstdlib>
#include <thread>

#include "fixture.h"

namespace covey::store {

using namespace std::string_literals;

TEST_CASE("an instance comes back with every field, its document and its history") {
  TestStore store(each_store());
  const Instance given{.process = "o'rder \"ü\"",
                       .key = "$1; --",
                       .label = "日本語.xml",
                       .owner = "node 1",
                       .queue = 9,
                       .weight = 7,
                       .recovery = Recovery::restart,
                       .version = std::int64_t{1} << 52,
                       .attempts = 1,
                       .not_before = -5,
                       .error = "\xff\0x"s,
                       .position = "\0\x80"s};
  const Event event{12, "node 1", "map", "submitted", 34, "\0\xfe"s};
  const Instance row =
      store.add({.instance = given, .document = Bytes("a\0b"s), .events = {event}});

  Instance expected = given;
  expected.id = row.id;
  expected.epoch = 1;
  expected.submitted = expected.updated = row.submitted;
  expected.original = expected.document = row.document;
  expected.original_bytes = expected.document_bytes = 3;
  CHECK(row == expected);
  CHECK(row.submitted > 0);
  CHECK(store.find(row.id) == row);
  CHECK(store.text(row.document) == "a\0b"s);
  CHECK(store.history(row.id) == std::vector{event});
  CHECK(!store.find(row.id + 1));
  CHECK(store.text(store.add(submission("")).document).empty());
}

TEST_CASE("a change made from a stale epoch writes nothing") {
  TestStore store(each_store());
  const Instance first = store.add();
  const Instance running = store.move(first, State::running);
  CHECK(running.epoch == 2);

  const Outcome late = store.apply({first, Bytes("late"), {{.outcome = "completed"}}});
  CHECK(late.verdict == Verdict::conflict);
  CHECK(late.instance == running);
  CHECK(store.find(first.id) == running);
  CHECK(store.history(first.id).empty());
  CHECK(store.apply({{.id = first.id + 7, .epoch = 1}}).verdict == Verdict::missing);
}

TEST_CASE("one transaction takes an instance through several epochs") {
  TestStore store(each_store());
  Instance row = store.add(submission("zero"));
  Transaction transaction;
  for (const char* step : {"one", "two", "three"}) {
    transaction.changes.push_back({row, Bytes(step), {{.step = step}, {.step = "then"}}});
    ++row.epoch;
  }
  transaction.changes.push_back(transaction.changes.front());
  const auto outcomes = store.commit(transaction).changes;

  CHECK(outcomes[2].applied());
  CHECK(outcomes[3].verdict == Verdict::conflict);
  CHECK(store.find(row.id) == outcomes[2].instance);
  CHECK(store.text(outcomes[1].instance.document) == "(gone)");
  CHECK(store.text(outcomes[2].instance.document) == "three");
  std::string steps;
  for (const Event& event : store.history(row.id)) steps += event.step + " ";
  CHECK(steps == "one then two then three then ");
}

TEST_CASE("the original document stays until its instance is erased") {
  TestStore store(each_store());
  const Instance saved = store.apply({store.add(submission("in", "k")), Bytes("out")}).instance;
  CHECK(store.text(saved.original) == "in");

  const Instance rewound =
      store.apply({.instance = saved, .events = {{}}, .rewind = true}).instance;
  CHECK(store.text(rewound.document) == "in");
  CHECK(rewound.document_bytes == 2);
  CHECK(store.text(saved.document) == "(gone)");

  CHECK(store.apply({.instance = rewound, .erase = true}).applied());
  CHECK(!store.find(saved.id));
  CHECK(store.text(saved.original) == "(gone)");
  CHECK(store.history(saved.id).empty());
  CHECK(store.offer(submission("again", "k")).applied());
}

TEST_CASE("filters and pages select in order of id") {
  TestStore store(each_store());
  const auto a = store.add(Instance{.process = "p", .key = "k", .owner = "x"}).id;
  const auto b = store.add(Instance{.process = "p", .owner = "x", .queue = 2, .weight = 9}).id;
  const auto c = store.add(Instance{.process = "q", .state = State::halted, .owner = "y"}).id;
  const auto d = store.add(Instance{.process = "q", .owner = "x"}).id;
  const Filter backlog{.states = {State::waiting}, .owner = "x", .queue = 4};

  CHECK(store.ids({}) == Ids{a, b, c, d});
  CHECK(store.ids({.ids = {d, a, d}}) == Ids{a, d});
  CHECK(store.ids({.states = {State::halted, State::running}}) == Ids{c});
  CHECK(store.ids({.states = {State::halted, State::halted}}) == Ids{c});
  CHECK(store.ids({.states = {State::running}, .owner = "x"}).empty());
  CHECK(store.ids({.process = "q", .owner = "x"}) == Ids{d});
  CHECK(store.ids({.process = "p", .key = "k"}) == Ids{a});
  CHECK(store.ids({.process = "p", .key = ""}).empty());
  CHECK(store.tally({.key = ""}).empty());
  CHECK(store.ids({.process = "\xff"}).empty());
  CHECK(store.ids({.updated_before = 1}).empty());
  CHECK(store.ids({.updated_since = 1}).size() == 4);
  CHECK(store.ids(backlog) == Ids{a, d});
  CHECK(store.ids(backlog, {.after = a}) == Ids{d});
  CHECK(store.ids({}, {.after = a, .limit = 2}) == Ids{b, c});
  CHECK(store.ids({}, {.limit = 1, .newest_first = true}) == Ids{d});
  CHECK(store.ids({}, {.after = c, .newest_first = true}) == Ids{b, a});
  CHECK(store.tally() == std::vector<Tally>{{State::waiting, 2, 1, 9},
                                            {State::waiting, 4, 2, 6},
                                            {State::halted, 4, 1, 3}});
  CHECK(store.tally(backlog) == std::vector<Tally>{{State::waiting, 4, 2, 6}});
}

TEST_CASE("a purge removes only what finished before its time") {
  TestStore store(each_store());
  Ids kept;
  std::vector<Instance> finished;
  for (const State state : {State::waiting, State::running, State::halted, State::interrupted,
                            State::completed, State::terminated}) {
    Instance row = store.add();
    row.state = state;
    row = store.apply({row, Bytes("out"), {{.outcome = "moved"}}}).instance;
    if (is_finished(state)) finished.push_back(row);
    if (!is_finished(state)) kept.push_back(row.id);
  }
  CHECK(store.purge(finished[0].submitted - 3'600'000) == 0);
  CHECK(store.purge(INT64_MAX, 1) == 1);
  CHECK(store.purge(INT64_MAX) == 1);
  CHECK(store.ids({}) == kept);
  for (const Instance& row : finished) {
    CHECK(store.text(row.original) == "(gone)");
    CHECK(store.text(row.document) == "(gone)");
    CHECK(store.history(row.id).empty());
  }
}

TEST_CASE("a document of many parts comes back byte for byte") {
  TestStore store(each_store());
  std::string large((9 << 20) + 17, 'x');
  for (std::size_t at = 0; at < large.size(); at += 4099) large[at] = static_cast<char>(at);
  Transaction transaction{
      .submissions = {submission("small"), submission(large, "k"), submission(large, "k")}};
  const auto outcomes = store.commit(transaction).submissions;
  CHECK(store.text(outcomes[0].instance.document) == "small");
  CHECK((store.text(outcomes[1].instance.document) == large));
  CHECK(outcomes[2].verdict == Verdict::duplicate);
}

TEST_CASE("what a store cannot keep is refused, and its transaction with it") {
  TestStore store(each_store());
  const auto refusal = [&](const Submission& bad) {
    Transaction transaction{.submissions = {submission(), bad}};
    return message_of([&] { store.commit(transaction); });
  };
  for (const std::string& key : {"a\0b"s, "\xc0\x80"s, "\xed\xa0\x80"s, std::string(1025, 'k')}) {
    CHECK(refusal(submission("", key)) == "a key must be UTF-8 text of at most 1024 bytes");
  }
  // Never read, so the pages are never made.
  const std::shared_ptr<char> huge(static_cast<char*>(std::malloc(max_document_bytes + 1)),
                                   std::free);
  CHECK(refusal({.document = Bytes(huge, {huge.get(), max_document_bytes + 1})})
            .ends_with("is over the limit of 512 MiB"));
  CHECK(store.list({}).empty());

  const std::string longest = [] {
    std::string text;
    while (text.size() < max_name_bytes) text += random_identity();
    return text;
  }();
  CHECK(store.find(store.add(Instance{.process = longest, .key = longest, .owner = longest}).id));
}

TEST_CASE("of racing writers, one wins each epoch and each key") {
  TestStore store(each_store());
  Transaction seeds{.submissions = std::vector(40, submission())};
  const auto rows = store.commit(seeds).submissions;
  std::atomic<int> changed = 0;
  std::atomic<int> keyed = 0;
  const auto race = [&](bool backwards) {
    for (std::size_t i = 0; i < rows.size(); i += 2) {
      Transaction transaction;
      for (const std::size_t at : {backwards ? i + 1 : i, backwards ? i : i + 1}) {
        transaction.changes.push_back({rows[at].instance, Bytes("won"), {{.outcome = "won"}}});
        transaction.submissions.push_back(submission("", std::to_string(at)));
      }
      const Outcomes outcomes = store.commit(transaction);
      for (const Outcome& outcome : outcomes.changes) changed += outcome.applied();
      for (const Outcome& outcome : outcomes.submissions) keyed += outcome.applied();
    }
  };
  {
    const std::jthread one(race, false), two(race, false), three(race, true);
  }
  CHECK(changed == 40);
  CHECK(keyed == 40);
  CHECK(store.list({}).size() == 80);
  for (const Outcome& row : rows) CHECK(store.history(row.instance.id).size() == 1);
}

}  // namespace covey::store
