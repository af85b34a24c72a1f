#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "fixture.h"
#include "store/attributes.h"

namespace covey::store {
namespace {

Instance labelled(TestStore& store, const std::string& label, Attributes attributes = {}) {
  return store.add(
      Instance{.process = "order", .label = label, .attributes = std::move(attributes)});
}

TEST_CASE("in a label's pattern only the star is special, and ASCII case is ignored") {
  TestStore store(each_store());
  const InstanceId plain = labelled(store, "In/Order_1%.edi").id;
  const InstanceId other = labelled(store, "in/orderX1y.edi").id;
  const InstanceId odd = labelled(store, "a[b]?\\!\xc3\x84").id;
  labelled(store, "");
  CHECK(store.ids({.label = "in/order_1%.EDI"}) == Ids{plain});
  CHECK(store.ids({.label = "IN/*"}) == Ids{plain, other});
  CHECK(store.ids({.label = "*_1%*"}) == Ids{plain});
  CHECK(store.ids({.label = "a[b]?\\!*"}) == Ids{odd});
  CHECK(store.ids({.label = "*"}) == Ids{plain, other, odd});
  CHECK(store.ids({.label = "in/"}).empty());
  CHECK(store.ids({.label = ""}).empty());
}

TEST_CASE("an instance is found by the attributes that it has now") {
  TestStore store(each_store());
  const Instance row = labelled(store, "", {{"order", "17"}, {"partner", "a=b"}});
  labelled(store, "", {{"order", "170"}, {"reorder", "17"}});
  CHECK(store.ids({.attributes = {{"order", "17"}, {"partner", "a=b"}}}) == Ids{row.id});
  const Effects effects{.attributes = Attributes{{"order", "18"}, {"partner", "a=b"}}};
  const Instance changed =
      store.apply({.instance = row, .effects = std::make_shared<Effects>(effects)}).instance;
  CHECK(store.find(row.id) == changed);
  CHECK(store.ids({.attributes = {{"order", "17"}}}).empty());
  CHECK(store.ids({.attributes = {{"order", "18"}}}) == Ids{row.id});
  CHECK(store.ids({.attributes = {{"partner", "a=b"}}}) == Ids{row.id});
  for (const Attributes& wrong :
       {Attributes{{"a b", "c"}}, {{"", "c"}}, {{"a", "b\nc=d"}}, {{"a", "\xff"}}})
    CHECK_THROWS_AS(labelled(store, "", wrong), ConfigError);
}

TEST_CASE("kept inputs go with their instance, and a purge can be for one process") {
  TestStore store(each_store());
  Instance row = labelled(store, "a label", {{"order", "17"}});
  for (const char* next : {"second", "third"})
    row = store
              .apply({.instance = row,
                      .document = Bytes(next),
                      .events = {{.outcome = "ok"}},
                      .keeps_input = true})
              .instance;
  const std::vector<Event> history = store.history(row.id);
  CHECK(store.text(history.at(0).input) == "text");
  CHECK(store.text(history.at(1).input) == "second");
  store.move(row, State::completed);
  const Instance other = store.move(store.add(Instance{.process = "other"}), State::completed);
  CHECK(store.first_finished().at("other") == other.updated);
  CHECK(store.purge(never, 10, {"order"}) == 1);
  CHECK(store.text(history.at(1).input) == "(gone)");
  CHECK(store.ids({}) == Ids{other.id});
}

/// Enough rows that the indexes of common values are read in several parts.
std::vector<Instance> fill_for_search(TestStore& store) {
  constexpr int rows = 33'000;
  std::vector<Instance> all;
  for (int first = 0; first < rows; first += 3000) {
    Transaction transaction;
    for (int i = first; i < first + 3000; ++i) {
      const State state = i % 1000 == 7   ? State::halted
                          : i % 1000 == 8 ? State::terminated
                          : i < 11'000    ? State::waiting
                                          : State::completed;
      transaction.submissions.push_back({{.id = i + 1,
                                          .process = i % 3 == 0 ? "order" : "invoice",
                                          .label = fmt::format("file{}", i),
                                          .state = state,
                                          .owner = i % 5 == 0 ? "a" : "b",
                                          .submitted = 1000 + i}});
      if (i < 12'000) transaction.submissions.back().instance.attributes["early"] = "yes";
    }
    for (Outcome& outcome : store.commit(transaction).submissions)
      all.push_back(std::move(outcome.instance));
  }
  return all;
}

Filter random_filter(std::mt19937& random) {
  const auto chance = [&] { return random() % 4 == 0; };
  const std::array states{State::waiting, State::halted, State::completed, State::terminated};
  Filter filter;
  while (random() % 3 == 0) filter.states.push_back(states.at(random() % states.size()));
  if (chance()) filter.process = "order";
  if (chance()) filter.label = std::array{"file1*", "*7", "FILE32999", "*e2*"}.at(random() % 4);
  if (chance()) filter.attributes["early"] = "yes";
  if (chance()) filter.owner = "b";
  if (chance()) filter.submitted_before = random() % 34'000;
  if (chance()) filter.submitted_since = random() % 34'000;
  if (chance()) filter.updated_since = 1;
  return filter;
}

TEST_CASE("whichever index a search takes, it finds what reading every row finds") {
  TestStore store(each_database());
  const std::vector<Instance> all = fill_for_search(store);
  std::mt19937 random(1);
  std::vector<Filter> filters{
      {.states = {State::waiting}}, {.submitted_before = 12'000}, {.submitted_since = 23'000}};
  while (filters.size() < 25) filters.push_back(random_filter(random));
  for (const Filter& filter : filters) {
    CAPTURE(&filter - filters.data());
    Ids expected;
    for (const Instance& row : all) {
      if (matches(filter, row)) expected.push_back(row.id);
    }
    std::int64_t tallied = 0;
    for (const Tally& each : store.tally(filter)) tallied += each.count;
    CHECK(tallied == std::ssize(expected));
    CHECK(store.count(filter, 10'500) == std::min<std::int64_t>(tallied, 10'500));
    for (const bool newest_first : {false, true}) {
      const std::ptrdiff_t skipped = random() % 2 == 0 ? 0 : std::ssize(expected) / 2;
      const auto from = expected.begin() + skipped;
      CHECK(store.ids(filter, {skipped == 0 ? 0 : from[-1], 50, newest_first}) ==
            Ids(from, from + std::min<std::ptrdiff_t>(50, expected.end() - from)));
      std::ranges::reverse(expected);
    }
  }
}

}  // namespace
}  // namespace covey::store
