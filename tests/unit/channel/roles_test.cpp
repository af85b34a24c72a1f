#include "covey/covey.h"
#include "peers.h"

namespace covey::test {
namespace {

std::string status_in(const View& view, MemberId member) {
  const Metadata& metadata = view.find(member)->metadata;
  return metadata.contains("status") ? metadata.at("status") : "";
}

ChannelOptions noting_leads(Journal<std::string>& leads, const std::string& name) {
  return {.on_elected = [&leads, name](std::uint64_t /*term*/) { leads.add("+" + name); },
          .on_deposed = [&leads, name] { leads.add("-" + name); }};
}

TEST_CASE("a group request reaches an observer, and neither waits for it nor counts its reply") {
  Peers peers;
  Peer& silent = peers.join({.observer = true});
  CHECK(silent->request_group("alone?").status == Status::not_member);
  Peer& voter = peers.join({}, answer_with_name);
  Peer& eager = peers.join({.observer = true}, answer_with_name);
  REQUIRE(eventually([&] { return voter->leadership().leading; }));
  for (const Await await : {Await::first, Await::majority, Await::all}) {
    const Replies replies = eager->request_group("who?", {await, patience});
    CHECK(replies.status == Status::ok);
    REQUIRE(replies.replies.size() == 1);
    CHECK(replies.replies.front().from == voter.id());
    CHECK(replies.silent.empty());
  }
  CHECK(silent.messages.await(3).back() == "who?");
  CHECK(voter->request(eager.id(), "you?", patience).data == "m3");
  CHECK(voter->request_group("who?", {.no_loopback = true}).status == Status::not_member);
  CHECK(silent->self().observer());
  CHECK(voter->view()->coordinator().observer());
  CHECK_THROWS_AS(silent->set_eligible(true), ConfigError);
}

TEST_CASE("an observer that keeps a state founds no group") {
  Channel channel({.stack = loopback_stack(true, ":STATE_TRANSFER"),
                   .cluster = "stateful observer",
                   .get_state = [] { return StateSource(); },
                   .on_state = [](const StatePiece& /*piece*/) {},
                   .on_error = [](const ErrorReport& /*error*/) {},
                   .observer = true});
  CHECK_THROWS_WITH_AS(channel.connect(100ms), doctest::Contains("no group took"), Error);
}

TEST_CASE("a leader stops before resign returns, and keeps the lead if nobody can take it") {
  Journal<std::string> leads;
  Peers peers;
  Peer& first = peers.join(noting_leads(leads, "first"));
  ChannelOptions reluctant = noting_leads(leads, "second");
  reluctant.eligible = false;
  Peer& second = peers.join(reluctant);
  leads.await(1);
  CHECK(first->resign() == Status::not_member);
  CHECK(second->resign() == Status::ok);
  const Leadership before = first->leadership();
  CHECK(before.leading);

  CHECK(second->set_eligible(true) == Status::ok);
  REQUIRE(eventually([&] { return first->view()->find(second.id())->eligible(); }));
  CHECK(first->resign() == Status::ok);
  CHECK_FALSE(first->leadership().leading);
  CHECK(std::ranges::is_permutation(leads.await(3), Texts{"+first", "-first", "+second"}));
  CHECK(second->leadership().term > before.term);
  REQUIRE(eventually([&] { return first->leadership().leader == second.id(); }));

  CHECK(second->set_eligible(false) == Status::ok);
  CHECK_FALSE(second->leadership().leading);
  leads.await(5);
  CHECK(first->leadership().leading);
  first->close();
  CHECK(first->resign() == Status::closed);
}

TEST_CASE("a leader whose eligibility flickers ends up told that it leads") {
  Journal<std::string> leads;
  Peers peers;
  Peer& only = peers.join(noting_leads(leads, "only"));
  leads.await(1);
  for (int round = 0; round < 2000; ++round) {
    only->set_eligible(false);
    only->multicast("tick");
    only->set_eligible(true);
  }
  only.messages.await(2000);
  REQUIRE(eventually([&] { return only->leadership().leading && leads.now().back() == "+only"; }));
}

TEST_CASE("changes of metadata from many threads end in a view with the last") {
  Peers peers;
  Peer& watcher = peers.join();
  Peer& changer = peers.join({.metadata = {{"status", "new"}}});
  CHECK(changer->set_metadata({{"status", std::string(4091, 'x')}}) == Status::too_large);
  const auto flood = [&] {
    for (int i = 0; i < 5000; ++i) {
      changer->set_metadata(
          {{"status", changer->self().metadata.at("status") + std::to_string(i)}});
    }
  };
  std::thread other(flood);
  flood();
  other.join();
  const std::string last(4090, 'x');
  CHECK(changer->set_metadata({{"status", last}}) == Status::ok);
  REQUIRE(eventually([&] {
    const auto views = watcher.views.now();
    return views.size() > 2 && status_in(views.back(), changer.id()) == last;
  }));
  CHECK(watcher.views.now().back().changed == std::vector{changer.id()});
  CHECK(changer->self().metadata.at("status") == "new");
}

TEST_CASE("the C interface sets roles and changes them") {
  covey_options* options = covey_options_new(nullptr);
  covey_channel* channels[2] = {};
  for (const int observer : {0, 1}) {
    covey_set_stack(options, loopback_stack(observer == 0).c_str());
    covey_set_observer(options, observer);
    covey_set_eligible(options, 0);
    REQUIRE(covey_open("c roles", options, &channels[observer]) == COVEY_OK);
    REQUIRE(covey_connect(channels[observer], -1) == COVEY_OK);
  }
  covey_options_free(options);
  const auto [voter, observer] = channels;
  CHECK(covey_member_is_observer(covey_self(observer)) == 1);
  CHECK(covey_member_is_eligible(covey_self(voter)) == 0);
  CHECK(covey_leader(voter) == 0);
  CHECK(covey_change_eligible(observer, 1) == COVEY_INVALID);
  CHECK(covey_change_eligible(voter, 1) == COVEY_OK);
  REQUIRE(eventually([of = voter] { return covey_leader(of) == covey_member_id(covey_self(of)); }));
  CHECK(covey_resign(voter) == COVEY_NOT_MEMBER);
  CHECK(mentions(covey_last_error(), "take over"));

  const char* texts[] = {"status", "busy"};
  CHECK(covey_change_metadata(voter, texts, nullptr, 1) == COVEY_INVALID);
  CHECK(covey_change_metadata(voter, &texts[0], &texts[1], 1) == COVEY_OK);
  const auto read_status = [](void* status, const covey_view* view) {
    const char* text = covey_member_metadata(covey_view_changed(view, 0), "status");
    if (text != nullptr) *static_cast<std::string*>(status) = text;
  };
  std::string status;
  REQUIRE(eventually([&, at = observer] {
    return covey_latest_view(at, read_status, &status) == COVEY_OK && status == "busy";
  }));
  covey_free(observer);
  covey_free(voter);
}

}  // namespace
}  // namespace covey::test
