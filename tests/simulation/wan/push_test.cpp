#include <fmt/core.h>

#include <set>

#include "sites.h"
#include "support/seeds.h"

namespace covey::sim {
namespace {

using doctest::Contains;

/// Sites whose members keep a state, and change it all the time. Site a pushes to site b.
class Pushing : public Sites {
 public:
  explicit Pushing(std::uint64_t seed = 1, std::vector<std::string> bridges = {"ab"},
                   const std::string& more_layers = "")
      : Sites(std::move(bridges), seed, more_layers + "<STATE_TRANSFER/>") {
    options.keeps_state = true;
  }

  void slow_down(Duration delay) {
    for (Machine machine = 0; machine < 12; ++machine) network.conditions(machine).delay = delay;
  }

  void work(Duration duration) {
    for (Duration done{}; done < duration; done += 10ms) {
      for (Resident* member : live()) {
        if (timeline.chance(0.15))
          member->change_state(member->site == "b" && timeline.chance(0.2));
      }
      run_for(10ms);
    }
  }

  /// Leaves a and b with different states, just as b is being brought online.
  void diverge() {
    work(200ms);
    at('a', 0).switch_site("b", true);
    work(3500ms);
    REQUIRE(differences('a', 'b') != "");
    at('a', 0).switch_site("b", false);
    work(50ms);
  }

  /// Returns the failure of the push that the member has begun.
  std::string outcome(Resident& pusher) {
    auto& failures = pusher.replica->push_failures;
    for (Duration waited{}; failures.empty(); waited += 10ms) {
      if (!pusher.running()) return "killed";
      REQUIRE(waited < 70s);
      work(10ms);
    }
    REQUIRE(failures.size() == 1);
    return std::exchange(failures, {}).front();
  }

  std::string push(Resident& pusher, Duration timeout = 60s) {
    pusher.push_state("b", timeout);
    return outcome(pusher);
  }

  void kill(Resident& member) {
    crashed_.insert(member.self.name);
    member.kill();
  }

  std::size_t losses() {
    std::size_t count = 0;
    for (Resident* member : live()) {
      for (const auto& [site, reported] : member->losses) count += reported;
    }
    return count;
  }

  /// Where the states of the two sites' members differ. Members need not agree on the last
  /// multicasts of a sender that has crashed, nor two sites on those that stay at one.
  std::string differences(char one, char other, char except_from = ' ') {
    std::string found;
    for (Resident* first : replicas_at(one)) {
      for (Resident* second : replicas_at(other)) {
        Replica::State both = first->replica->state;
        both.insert(second->replica->state.begin(), second->replica->state.end());
        for (const auto& [stream, numbers] : both) {
          if (one != other && stream.ends_with("-local")) continue;
          if (stream[0] == except_from) continue;
          if (!agree(stream, *first->replica, *second->replica)) {
            found += fmt::format("{} and {} on {}; ", first->self.name, second->self.name, stream);
          }
        }
      }
    }
    return found;
  }

  void settle(Duration duration = 3s) {
    work(300ms);
    run_for(duration);
    for (Resident* member : live()) CHECK((!member->replica || member->replica->current));
    CHECK(differences('b', 'b') == "");
  }

  void check_equal(Duration after = 3s) {
    settle(after);
    CHECK(differences('a', 'b') == "");
  }

 private:
  std::vector<Resident*> replicas_at(char site) {
    std::vector<Resident*> found = live();
    std::erase_if(found, [&](Resident* one) { return one->site[0] != site || !one->replica; });
    return found;
  }

  bool agree(const std::string& stream, const Replica& first, const Replica& second) const {
    const auto numbers = [&](const Replica& replica) {
      return replica.state.contains(stream) ? replica.state.at(stream)
                                            : std::vector<std::uint64_t>();
    };
    auto one = numbers(first);
    auto other = numbers(second);
    if (crashed_.contains(stream.substr(0, 2))) {
      one.resize(std::min(one.size(), other.size()));
      other.resize(one.size());
    }
    return one == other;
  }

  std::set<std::string> crashed_;
};

struct PushFault {
  const char* name;
  enum { none, push, messages } may_lose;
  std::function<void(Pushing&)> strike;
};

void pause_master(Pushing& sites, char site, Duration longest) {
  sites.at(site, 0).pause(sites.timeline.up_to(longest));
}

void cut_for_a_while(Pushing& sites, const std::function<void()>& cut) {
  cut();
  sites.timeline.after(sites.timeline.up_to(12s), nullptr, [&] { sites.network.heal(); });
}

/// The pusher is a1. The member that takes the state is b0, or b1 where b0 keeps none.
const std::vector<PushFault> push_faults{
    {"none", PushFault::none, [](Pushing&) {}},
    {"a joiner at b", PushFault::none, [](Pushing& sites) { sites.start('b', 3); }},
    {"a joiner at a", PushFault::none, [](Pushing& sites) { sites.start('a', 3); }},
    {"a's master dies", PushFault::none, [](Pushing& sites) { sites.kill(sites.at('a', 0)); }},
    {"a member of b dies", PushFault::none, [](Pushing& sites) { sites.kill(sites.at('b', 2)); }},
    {"a member of a leaves", PushFault::none, [](Pushing& sites) { sites.at('a', 2).leave(); }},
    {"b's master stalls", PushFault::none, [](Pushing& sites) { pause_master(sites, 'b', 1s); }},
    {"loss", PushFault::none,
     [](Pushing& sites) { sites.network.conditions(sites.at('b', 1).machine).loss = 0.1; }},
    {"b's master dies", PushFault::push, [](Pushing& sites) { sites.kill(sites.at('b', 0)); }},
    {"b's master dies as one joins", PushFault::push,
     [](Pushing& sites) {
       sites.start('b', 3);
       sites.work(sites.timeline.up_to(600ms));
       sites.kill(sites.at('b', 0));
     }},
    {"the pusher dies", PushFault::push, [](Pushing& sites) { sites.kill(sites.at('a', 1)); }},
    {"on_state throws", PushFault::push,
     [](Pushing& sites) { sites.at('b', 1).replica->refuses_next_state = true; }},
    {"a second push", PushFault::push, [](Pushing& sites) { sites.at('a', 2).push_state("b"); }},
    {"a push back", PushFault::push, [](Pushing& sites) { sites.at('b', 2).push_state("a"); }},
    {"the link is cut", PushFault::messages,
     [](Pushing& sites) { cut_for_a_while(sites, [&] { sites.cut('a', 'b'); }); }},
    {"b splits", PushFault::messages,
     [](Pushing& sites) {
       std::vector<Machine> rest{4, 5, 6};
       const Machine alone = 4 + sites.timeline.below(3);
       std::erase(rest, alone);
       cut_for_a_while(sites, [&] { sites.network.partition({alone}, rest); });
     }},
    {"b's master freezes", PushFault::messages,
     [](Pushing& sites) { pause_master(sites, 'b', 8s); }},
};

void push_under(const PushFault& fault, std::uint64_t seed) {
  const std::vector<std::vector<std::string>> bridges{{"ab"}, {"abc"}, {"ac", "cb"}};
  const std::vector<std::string> layers{"", "<SEQUENCER/>", "<FLUSH/>", "<FLUSH/><SEQUENCER/>"};
  Pushing sites(seed, bridges[seed % 3], layers[seed % 4]);
  Timeline& dice = sites.timeline;
  sites.options.keeps_state = dice.chance(0.5);
  sites.form(1);
  sites.options.keeps_state = true;
  sites.form(3);
  sites.slow_down(1ms + dice.up_to(8ms));
  for (Resident* member : sites.live()) {
    if (member->replica) member->replica->padding = 200'000;
  }
  sites.diverge();

  Resident& pusher = sites.at('a', 1);
  pusher.push_state("b");
  sites.work(dice.up_to(800ms));
  fault.strike(sites);
  const std::size_t losses = sites.losses();
  const std::string failure = sites.outcome(pusher);
  INFO("failure: ", failure);
  if (fault.may_lose == PushFault::none) REQUIRE(failure == "");
  const bool severe = fault.may_lose == PushFault::messages;
  if (severe) sites.work(14s);
  sites.settle(severe ? 20s : 8s);
  if (failure.empty() && (!severe || sites.losses() == losses)) {
    // What a part of b multicasts while it is split off may reach a, but is lost at b.
    CHECK(sites.differences('a', 'b', severe ? 'b' : ' ') == "");
    return;
  }
  sites.at('a', 2).replica->push_failures.clear();
  REQUIRE(sites.push(sites.at('a', 2)) == "");
  sites.check_equal();
}

}  // namespace

TEST_CASE(
    "under faults a push gives all of a site the state and what follows, or says that it failed") {
  for (std::uint64_t seed = 1; seed <= test::seed_count(2 * push_faults.size()); ++seed) {
    const PushFault& fault = push_faults[seed % push_faults.size()];
    INFO("seed ", seed, ": ", std::string(fault.name));
    push_under(fault, seed);
  }
}

TEST_CASE("a large state crosses a slow link while the sending site goes on") {
  Pushing sites;
  sites.form(2);
  sites.slow_down(20ms);
  sites.diverge();
  Resident& pusher = sites.at('a', 1);
  pusher.replica->padding = 12'000'000;
  pusher.push_state("b");
  while (pusher.replica->push_failures.empty()) {
    REQUIRE(pusher.change_state());
    const std::uint64_t sent = pusher.sent;
    sites.work(100ms);
    CHECK(pusher.replica->state["a1"].back() >= sent);
  }
  CHECK(sites.outcome(pusher) == "");
  for (const std::size_t place : {0, 1})
    CHECK(sites.at('b', place).replica->states_taken == place + 1);
  sites.check_equal();
}

TEST_CASE("a push waits for no idle sender that only the far site has heard, dead or alive") {
  Pushing sites;
  sites.form(3);
  sites.work(200ms);
  sites.run_for(1s);
  sites.kill(sites.at('b', 2));
  // Site a starts afresh so quickly that b never finds it down.
  for (const std::size_t place : {0, 1, 2}) sites.kill(sites.at('a', place));
  Resident& pusher = sites.start('a', 3);
  sites.await(3s, [&] { return pusher.reaches("b") && pusher.replica->current; });
  pusher.push_state("b", 2s);
  sites.await(3s, [&] { return !pusher.replica->push_failures.empty(); });
  CHECK(sites.outcome(pusher) == "");
  CHECK(sites.at('b', 1).replica->state.empty());
  CHECK(pusher.losses["b"] == 0);
  sites.check_equal();
}

TEST_CASE("multicasts that are in a pushed state are skipped when they arrive after it") {
  Pushing sites(1, {"ab", "ac", "bc"});
  sites.form(2);
  sites.cut('b', 'c');
  sites.work(300ms);
  CHECK(sites.push(sites.at('a', 1)) == "");
  sites.network.heal();
  sites.check_equal(8s);
  CHECK(sites.losses() == 0);
}

TEST_CASE("a joiner applies nothing twice when a new master has multicasts sent again") {
  Pushing sites;
  sites.form(2);
  // The acknowledgement never arrives, so the sender keeps what the far site already has.
  sites.network.cut(sites.at('a', 0).machine, sites.at('a', 1).machine);
  sites.at('a', 1).change_state();
  sites.run_for(100ms);
  Resident& joiner = sites.start('b', 2);
  sites.await(2s, [&] { return joiner.replica->current; });
  REQUIRE(joiner.replica->state["a1"].size() == 1);
  for (const char site : {'a', 'b'}) sites.kill(sites.at(site, 0));
  sites.network.heal();
  sites.check_equal(8s);
  CHECK(sites.at('a', 1).counter("RELAY2.batches_sent_again") > 0);
}

TEST_CASE("of two pushes at once, to one site or each way, no more than one is taken") {
  for (const bool each_way : {false, true}) {
    Pushing sites;
    sites.form(2);
    sites.slow_down(10ms);
    sites.diverge();
    sites.await_all_sites(2s);
    Resident& one = sites.at('a', 1);
    Resident& other = sites.at(each_way ? 'b' : 'a', each_way ? 1 : 0);
    one.push_state("b");
    other.push_state(each_way ? "a" : "b");
    const std::string failures = sites.outcome(one) + sites.outcome(other);
    CHECK(failures.c_str() == Contains("being pushed a state"));
    sites.settle();
    one.push_state("b");
    one.push_state("b");
    CHECK(std::exchange(one.replica->push_failures, {}).at(0).c_str() ==
          Contains("already pushing"));
    CHECK(sites.outcome(one) == "");
    sites.check_equal();
  }
}

TEST_CASE("a push that cannot work names the cause, and leaves the far site's state alone") {
  using Change = std::function<void(Pushing&)>;
  struct Case {
    const char* cause;
    Change before_b_starts;
    Change before_the_push = [](Pushing&) {};
  };
  const Change nothing = [](Pushing&) {};
  const auto pad = [](std::size_t bytes) {
    return [bytes](Pushing& sites) { sites.at('a', 0).replica->padding = bytes; };
  };
  const auto add_earlier = [](char site) {
    return [site](Pushing& sites) {
      sites.options = {.level = 1};
      sites.start(site, 1);
      sites.run_for(2s);
    };
  };
  const std::vector<Case> cases{
      {"site b has no STATE_TRANSFER",
       [](Pushing& sites) {
         sites.layers = "";
         sites.options = {};
       }},
      {"no member of that site keeps a state", [](Pushing& sites) { sites.options = {}; }},
      {"after_merge=false",
       [](Pushing& sites) { sites.layers = "<STATE_TRANSFER after_merge='false'/>"; }},
      {"is of an earlier release", [](Pushing& sites) { sites.options.level = 1; }},
      {"b1 at site b is of an earlier release", nothing, add_earlier('b')},
      {"a1 at site a is of an earlier release", nothing, add_earlier('a')},
      {"max_push_bytes (100000) at site b",
       [](Pushing& sites) { sites.relay_attributes = "max_push_bytes='100000'"; }, pad(200'000)},
      {"at site a", nothing, pad(2'000'000'000)},
      {"get_state", nothing,
       [](Pushing& sites) { sites.at('a', 0).replica->refuses_to_give = true; }},
      {"offline", nothing, [](Pushing& sites) { sites.at('a', 0).switch_site("b", true); }},
      {"down", nothing, [](Pushing& sites) { sites.cut('a', 'b'); }},
  };
  for (const Case& one : cases) {
    INFO(std::string(one.cause));
    Pushing sites;
    Resident& pusher = sites.start('a', 0);
    one.before_b_starts(sites);
    Resident& far = sites.start('b', 0);
    sites.await_all_sites(10s);
    sites.run_for(1s);
    one.before_the_push(sites);
    CHECK(sites.push(pusher).c_str() == Contains(one.cause));
    sites.run_for(1s);
    CHECK((!far.replica || (far.replica->states_taken == 0 && far.replica->current)));
  }
}

TEST_CASE("a push that times out says what it was waiting for, and the next one works") {
  Pushing sites;
  sites.form(2);
  sites.at('a', 0).push_state("b", 1s);
  sites.at('a', 1).pause(1500ms);
  CHECK(sites.outcome(sites.at('a', 0)).c_str() == Contains("timeout passed while a1"));
  CHECK(sites.push(sites.at('a', 0)) == "");
  sites.check_equal();
}

TEST_CASE(
    "a member that fails to take a pushed state gets its site's back, or fails if it is alone") {
  for (const std::size_t size : {1, 2}) {
    Pushing sites;
    sites.form(size);
    sites.diverge();
    Resident& taker = sites.at('b', 0);
    taker.replica->refuses_next_state = true;
    CHECK(sites.push(sites.at('a', 0)).c_str() == Contains("on_state threw"));
    sites.settle();
    CHECK(taker.failed == (size == 1));
  }
}

TEST_CASE("a pushed state wins against the part of its site that was split off") {
  Pushing sites;
  sites.form(3);
  sites.diverge();
  sites.await_all_sites(2s);
  // The larger part, which has the leader, is also cut off from site a.
  sites.network.partition({5, 6}, {0, 1, 2, 4});
  sites.run_for(15s);
  sites.at('a', 1).push_state("b");
  sites.await(5s, [&] { return !sites.at('a', 1).replica->push_failures.empty(); });
  CHECK(sites.outcome(sites.at('a', 1)) == "");
  sites.network.heal();
  sites.run_for(15s);
  sites.check_equal();
}

}  // namespace covey::sim
