#include <future>

#include "fixture.h"

namespace covey::store {
namespace {

Change with_effects(Instance row, State state, Effects effects) {
  row.state = state;
  return {.instance = std::move(row),
          .effects = std::make_shared<const Effects>(std::move(effects))};
}

std::map<std::string, std::string> attached(TestStore& store, InstanceId id) {
  std::map<std::string, std::string> texts;
  for (const Attachment& each : links_of(store.find(id).value()).attachments)
    texts[each.name] = store.text(each.id);
  return texts;
}

std::vector<Instance> send(TestStore& store, const std::string& key, const std::string& text) {
  Transaction transaction{
      .changes = {with_effects(store.add(), State::halted, {.signals = {{key, Bytes(text)}}})}};
  return store.commit(transaction).readied;
}

Instance sleep_for(TestStore& store, const Instance& row, std::vector<std::string> keys) {
  return store.apply(with_effects(row, State::sleeping, {.awaits = std::move(keys)})).instance;
}

using Texts = std::map<std::string, std::string>;

TEST_CASE("attachments are kept, replaced, rewound and purged with their instance") {
  TestStore store(each_store());
  Submission first = submission();
  first.attachments = {{start_attachment, Bytes("s")}, {"a", Bytes("1")}};
  Instance row = store.add(first);
  const DocumentId replaced = links_of(row).attachments.at(1).id;
  const std::string large(3 << 20, 'x');
  row = store
            .apply(with_effects(row, State::waiting,
                                {{{{start_attachment, {}, true}, {"b", Bytes(large)}}}}))
            .instance;
  CHECK((attached(store, row.id) == Texts{{start_attachment, "s"}, {"b", large}}));
  CHECK(store.text(replaced) == "(gone)");

  const std::vector<Attachment> before = links_of(row).attachments;
  row = store.apply({.instance = row, .rewind = true}).instance;
  CHECK(attached(store, row.id) == Texts{{start_attachment, "s"}});
  store.move(row, State::completed);
  CHECK(store.purge(wall_time() + 1000) == 1);
  for (const Attachment& each : before) CHECK(store.text(each.id) == "(gone)");
}

TEST_CASE("a signal goes to exactly one instance, whichever of the two comes first") {
  TestStore store(each_store());
  const Instance one = sleep_for(store, store.add(), {"k", "other"});
  const Instance two = sleep_for(store, store.add(), {"k"});
  CHECK(send(store, "k", "first").at(0).id == one.id);
  CHECK(send(store, "other", "kept").empty());
  CHECK(send(store, "k", "second").at(0).id == two.id);
  CHECK(attached(store, one.id) == Texts{{signal_attachment("k"), "first"}});
  CHECK(store.find(two.id)->state == State::waiting);

  send(store, "other", "later");
  const Instance three = sleep_for(store, store.add(), {"other"});
  CHECK(three.state == State::waiting);
  CHECK(attached(store, three.id) == Texts{{signal_attachment("other"), "kept"}});
  CHECK(store.signals().size() == 1);
  CHECK(store.purge_keys(wall_time() + 1000) == 1);
  CHECK(store.signals().empty());
}

TEST_CASE("an instance that no longer sleeps takes no signal, but one with a new owner does") {
  TestStore store(each_store());
  store.move(sleep_for(store, store.add(), {"k"}), State::terminated);
  Instance moved = sleep_for(store, store.add(), {"k"});
  moved.owner = "b";
  store.apply({moved});
  CHECK(send(store, "k", "x").at(0).id == moved.id);
}

TEST_CASE("signals and sleepers that race never miss each other") {
  TestStore store(each_store());
  constexpr int pairs = 40;
  auto sender = std::async(std::launch::async, [&] {
    for (int i = 0; i < pairs; ++i) send(store, std::to_string(i), "x");
  });
  for (int i = 0; i < pairs; ++i) sleep_for(store, store.add(), {std::to_string(i)});
  sender.get();
  CHECK(store.ids({.states = {State::waiting}}).size() == pairs);
  CHECK(store.signals().empty());
}

TEST_CASE("a child is stored only with its parent's change, and its end reaches the parent") {
  TestStore store(each_store());
  const Instance parent = store.add();
  Submission child = submission("child");
  child.instance.links = encode(Links{.parent = parent.id, .reply_key = "reply"});
  const Change starting =
      with_effects(parent, State::sleeping, {.awaits = {"reply"}, .child = child});
  const InstanceId id = std::stoll(links_of(store.apply(starting).instance).answer);
  CHECK(store.apply(starting).verdict == Verdict::conflict);
  CHECK(store.ids({}) == Ids{parent.id, id});

  const Instance ended = store.move(store.find(id).value(), State::terminated);
  CHECK(attached(store, parent.id) == Texts{{signal_attachment("reply"), ""}});
  store.move(store.move(ended, State::waiting), State::completed);
  CHECK(store.signals().empty());
}

TEST_CASE("sleepers are listed by when they are due") {
  TestStore store(each_store());
  Ids ids;
  for (const WallTime due : {300, 100, 200}) {
    Instance row = store.add();
    row.not_before = due;
    ids.push_back(store.move(row, State::sleeping).id);
  }
  CHECK(store.ids({.states = {State::sleeping}, .owner = "a", .due_by = 200}) ==
        Ids{ids[1], ids[2]});
  CHECK(store.ids({.states = {State::sleeping}, .owner = "b", .due_by = 200}).empty());
  CHECK(store.absent_owners() == std::vector<std::string>{"a"});
}

TEST_CASE("a named lock has one holder until its user releases it or it expires") {
  TestStore store(each_store());
  using enum LockRequest::Action;
  const auto ask = [&](InstanceId id, LockRequest::Action action, const std::string& user,
                       std::int64_t milliseconds = 60'000) {
    const LockRequest request{action, "printer", user, milliseconds, wall_time()};
    return links_of(store.apply(with_effects(*store.find(id), State::waiting, {.lock = request}))
                        .instance)
        .answer;
  };
  const InstanceId one = store.add().id;
  const InstanceId two = store.add().id;
  CHECK(ask(one, take, "u") == lock_done);
  CHECK(ask(one, take, "u") == lock_done);
  CHECK(ask(two, take, "u").starts_with("instance"));
  CHECK(ask(two, release, "other").starts_with("instance"));
  CHECK(ask(two, release, "u") == lock_done);
  CHECK(ask(two, check, "u") == lock_free);
  CHECK(ask(two, take, "u", -1) == lock_done);
  CHECK(ask(one, take, "u") == lock_done);
}

TEST_CASE("a process has at most one deployed version, which counts as declared") {
  TestStore store(each_store());
  store.deploy("a", {11, "p", "one"});
  store.deploy("a", {13, "p", "two"});
  store.deploy("a", {11, "p", "one"});
  const std::vector<Version> versions = store.versions({"p"});
  REQUIRE(versions.size() == 2);
  CHECK(versions[0].deployed == no_longer_deployed);
  CHECK(versions[1].deployed == 2);
  CHECK(store.declarations("p").at(0).version == 11);
  store.deploy("a", {.process = "p"});
  CHECK(store.declarations("p").empty());
}

}  // namespace
}  // namespace covey::store
