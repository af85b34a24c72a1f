#include <fmt/core.h>

#include <set>

#include "files.h"
#include "protocols/security/replay_window.h"
#include "protocols/security/seal.h"
#include "simulation/group/scenario.h"
#include "stack/frame.h"
#include "tap.h"

namespace covey::sim {
namespace {

const std::string first_key(32, '\x01');
const std::string second_key(32, '\x02');
/// What every simulated message is padded with.
const std::string payload_text(40, '.');

std::string guarded(const std::string& stack, const std::string& layer, const std::string& key) {
  return fmt::format("{}:{}(key_file={})", stack, layer, key);
}

/// A member with a stack of its own, on a machine that the group does not use.
SimulatedMember outsider(Group& group, Machine machine, const std::string& stack) {
  return {group.network(),
          group.promises(),
          machine,
          {resolve_stack(stack, all_layers())},
          {.cluster = "simulated", .name = "outsider"}};
}

}  // namespace

TEST_CASE_FIXTURE(Files, "a guarded group keeps every promise under loss and duplication") {
  const std::string key = write("key", first_key);
  for (const std::string& transport :
       {udp_stack(), tcp_stack(3), std::string("TUNNEL(gossip_router_hosts=router)")}) {
    on_stack(guarded(guarded(transport, "ENCRYPT", key), "AUTH", key), 2, [](Group& group) {
      group.form(3);
      for (Machine machine = 0; machine < 3; ++machine) {
        group.network().conditions(machine) = {.loss = 0.1, .duplication = 0.1};
      }
      group[1].multicast(70'000, 3);
      group[2].multicast(100, 100);
      group.exchange(60s);
    });
  }
}

TEST_CASE_FIXTURE(Files, "a member with no key or a wrong key neither joins, reads nor injects") {
  for (const std::string layer : {"ENCRYPT", "AUTH"}) {
    for (const std::string& transport : {udp_stack(), tcp_stack(3)}) {
      on_stack(guarded(transport, layer, write("key", first_key)), 1, [&](Group& group) {
        group.form(2);
        const std::size_t views = views_installed(group);
        SimulatedMember keyless = outsider(group, 5, transport);
        SimulatedMember wrong =
            outsider(group, 6, guarded(transport, layer, write("b", second_key)));
        group.run_for(5s);
        wrong.multicast();
        group.exchange(5s);
        group.run_for(20s);

        CHECK(views_installed(group) == views);
        CHECK(group[0].delivered() == 4);
        CHECK(wrong.view().members.size() == 1);
        CHECK(wrong.delivered() == 1);
        CHECK(keyless.views().empty());
        CHECK(keyless.failure()->reason.find(layer) != std::string::npos);
        CHECK(group[0].warnings("whose stack lacks this layer") == 1);
        CHECK(group[0].warnings("which has another key") == 1);
        CHECK(wrong.warnings("does not have this member's key") == 1);
      });
    }
  }
}

TEST_CASE_FIXTURE(Files, "captured frames hold no payload, name or secret in clear") {
  const auto capture = [](const std::string& stack) {
    Group group(all_layers(), stack, 1);
    Tap tap(group, 0);
    group.start();
    group.start(1, {.cluster = "simulated", .metadata = {{"role", "treasurer"}}});
    group.converge(5s);
    group.exchange(5s);
    return std::tuple(tap.saw(payload_text), tap.saw("treasurer"),
                      tap.saw(first_key) || tap.saw("open sesame"));
  };
  const std::string key = write("key", first_key);
  CHECK(capture(guarded(udp_stack(), "ENCRYPT", key)) == std::tuple(false, false, false));
  CHECK(capture(udp_stack() + ":AUTH(auth_value=open sesame)") == std::tuple(true, true, false));
}

TEST_CASE_FIXTURE(Files, "no frame passes twice, or with any byte changed, added or missing") {
  for (const std::string layer : {"ENCRYPT", "AUTH"}) {
    on_stack(guarded(udp_stack(), layer, write("key", first_key)), 1, [&](Group& group) {
      group.form(2);
      group.exchange(5s);
      Tap tap(group, 0);
      tap.hold_back = true;
      group[1].send(group[0].id());
      group.await("a frame", 1s, [&] { return !tap.frames.empty(); });
      const std::string genuine = *std::ranges::max_element(tap.frames, {}, &std::string::size);
      const std::size_t delivered = group[0].delivered();

      for (std::size_t at = 0; at < genuine.size(); ++at) {
        std::string changed = genuine;
        changed[at] ^= 1;
        tap.inject(changed);
        tap.inject(genuine.substr(0, at));
      }
      tap.inject(genuine + '\0');
      // To the whole group, rather than to its addressee.
      tap.inject(std::string(genuine).replace(19, 8, 8, '\0'));
      CHECK(group[0].delivered() == delivered);
      CHECK(group[0].warnings("forged or damaged") == 1);

      tap.inject(genuine);
      CHECK(group[0].delivered() == delivered + 1);
      const std::uint64_t replayed = group[0].counter(layer + ".replayed_frames");
      tap.inject(genuine);
      CHECK(group[0].counter(layer + ".replayed_frames") == replayed + 1);
    });
  }
}

TEST_CASE_FIXTURE(Files, "replayed heartbeats do not keep a dead member in the view") {
  on_stack(guarded("UDP:PING", "ENCRYPT", write("key", first_key)), 1, [](Group& group) {
    Tap tap(group, 0);
    group.form(2);
    group.run_for(3s);
    group[1].kill();
    const std::vector<std::string> recording = tap.frames;
    for (int round = 0; round < 60; ++round) {
      for (const std::string& frame : recording) tap.inject(frame);
      group.run_for(100ms);
    }
    CHECK(group[0].view().members.size() == 1);
  });
}

TEST_CASE_FIXTURE(Files, "two incarnations with one id still share no nonce") {
  const std::string stack = guarded(udp_stack(), "ENCRYPT", write("key", first_key));
  std::set<std::pair<std::uint64_t, std::uint64_t>> nonces;
  std::size_t frames = 0;
  for (int run = 0; run < 2; ++run) {
    Group group(all_layers(), stack, 1);
    Tap tap(group, 0);
    group.form(2);
    group.exchange(5s);
    for (const std::string& frame : tap.frames) {
      const auto seal = Seal::decode(frame.substr(frame_prefix_bytes, Seal::bytes));
      REQUIRE(seal);
      nonces.emplace(seal->salt, seal->number);
      ++frames;
    }
  }
  CHECK(nonces.size() == frames);
}

TEST_CASE("a sender's key changes with its epoch") {
  const GroupKey group{crypto::derive_key(first_key, "test"), 1};
  const auto key = [&](const Seal& seal, crypto::Cipher::Use use) {
    return SenderKey(group, "cluster", MemberId{7}, seal, Protection::encrypt, use);
  };
  const Seal early{.number = 1};
  Seal late{.number = std::uint64_t{1} << 22};
  CHECK_FALSE(key(early, crypto::Cipher::Use::seal).fits(group, late));
  Batch batch{.body = Bytes(payload_text)};
  key(late, crypto::Cipher::Use::seal).seal(late, batch);
  CHECK_FALSE(key(early, crypto::Cipher::Use::open).open(late, batch));
  CHECK(key(late, crypto::Cipher::Use::open).open(late, batch));
  CHECK(batch.body.view() == payload_text);
}

TEST_CASE("headers and bodies of any length are hidden to their end, and differ at each sealing") {
  const GroupKey group{crypto::derive_key(first_key, "test"), 1};
  Seal seal;
  SenderKey sealer(group, "c", MemberId{7}, seal, Protection::encrypt, crypto::Cipher::Use::seal);
  SenderKey opener(group, "c", MemberId{7}, seal, Protection::encrypt, crypto::Cipher::Use::open);
  std::set<std::string> starts;
  for (std::size_t headers = 0; headers < 20; ++headers) {
    for (std::size_t body = 0; body < 130; ++body) {
      Batch batch{.headers = std::string(headers, '.'), .body = Bytes(std::string(body, '.'))};
      ++seal.number;
      sealer.seal(seal, batch);
      const std::string_view sealed = batch.body.view();
      REQUIRE(sealed.find("......") == std::string_view::npos);
      if (body >= 16) REQUIRE(starts.emplace(sealed.substr(0, 16)).second);
      REQUIRE(opener.open(seal, batch));
      REQUIRE(batch.headers == std::string(headers, '.'));
      REQUIRE(batch.body.view() == std::string(body, '.'));
    }
  }
}

TEST_CASE("the replay window agrees with a set of all numbers seen") {
  Timeline dice(1);
  std::uint64_t newest = 100'000;
  ReplayWindow window(newest);
  std::set<std::uint64_t> seen;
  for (int step = 0; step < 20'000; ++step) {
    const std::uint64_t reach = dice.chance(0.01) ? 3 * ReplayWindow::width : 50;
    const std::uint64_t number = newest + dice.below(reach) - reach / 2;
    const bool fresh =
        number >= 100'000 && number + ReplayWindow::width > newest && !seen.contains(number);
    REQUIRE(window.is_new(number) == fresh);
    if (!fresh) continue;
    window.record(number);
    seen.insert(number);
    newest = std::max(newest, number);
  }
}

TEST_CASE_FIXTURE(Files, "keys rotate under load with no frame refused, and the old key expires") {
  const std::string stack = fmt::format("{}:ENCRYPT(key_file={};extra_key_file={})", udp_stack(),
                                        write("key", first_key), path("extra"));
  on_stack(stack, 1, [&](Group& group) {
    group.form(3);
    const std::size_t views = views_installed(group);
    const auto load = [&] {
      for (int round = 0; round < 30; ++round) {
        group.exchange(1s);
        group.run_for(100ms);
      }
    };
    write("extra", second_key);
    load();
    write("key", "cut short");
    load();
    write("key", second_key);
    write("extra", first_key);
    load();
    std::filesystem::remove(path("extra"));
    load();
    for (const SimulatedMember* member : group.live()) {
      CHECK(member->counter("ENCRYPT.unknown_key_frames") == 0);
      CHECK(member->warnings("keeping the previous keys") == 1);
    }
    const SimulatedMember late =
        outsider(group, 5, guarded(udp_stack(), "ENCRYPT", write("old", first_key)));
    group.run_for(5s);
    CHECK(views_installed(group) == views);
  });
}

TEST_CASE_FIXTURE(Files, "a member between the two files of a rotation still hears the old key") {
  const auto stack = [&](const std::string& host) {
    return fmt::format("{}:ENCRYPT(key_file={};extra_key_file={})", udp_stack(),
                       write(host + "key", first_key), write(host + "extra", second_key));
  };
  on_stack(stack("a"), 1, [&](Group& group) {
    group.start();
    const SimulatedMember behind = outsider(group, 5, stack("b"));
    group.run_for(3s);
    write("akey", second_key);
    group.run_for(10s);
    CHECK(behind.view().members.size() == 2);
    CHECK(group[0].counter("ENCRYPT.unknown_key_frames") == 0);

    std::filesystem::remove(path("aextra"));
    group.run_for(10s);
    CHECK(group[0].view().members.size() == 1);
  });
}

TEST_CASE_FIXTURE(Files, "a key that replaces both files at once shuts out the old key at once") {
  const std::string stack = fmt::format("{}:ENCRYPT(key_file={};extra_key_file={})", udp_stack(),
                                        write("key", first_key), path("extra"));
  on_stack(stack, 1, [&](Group& group) {
    group.form(1);
    write("key", second_key);
    write("extra", second_key);
    group.run_for(3s);
    const SimulatedMember old =
        outsider(group, 5, guarded(udp_stack(), "ENCRYPT", write("old", first_key)));
    group.run_for(3s);
    CHECK(old.warnings("does not have this member's key") == 1);
  });
}

TEST_CASE_FIXTURE(Files, "a refusal counts only if it names the member") {
  const std::string stack = guarded(udp_stack(), "AUTH", write("key", first_key));
  on_stack(stack, 1, [&](Group& group) {
    group.form(1);
    Tap tap(group, 5);
    const SimulatedMember wrong =
        outsider(group, 5, guarded(udp_stack(), "AUTH", write("other", second_key)));
    group.run_for(2s);
    const std::string notice = *std::ranges::min_element(tap.frames, {}, &std::string::size);
    const std::uint64_t refusals = wrong.counter("AUTH.refusals_received");
    tap.inject(std::string(notice).replace(19, 8, 8, '\0'));
    CHECK(wrong.counter("AUTH.refusals_received") == refusals);
    tap.inject(notice);
    CHECK(wrong.counter("AUTH.refusals_received") == refusals + 1);
  });
}

TEST_CASE_FIXTURE(Files, "a key in text is the same however an editor saved it") {
  const std::string text = "Zm9ydHktZm91ciBjaGFyYWN0ZXJzIG9mIGJhc2U2NC4=";
  on_stack(guarded(udp_stack(), "ENCRYPT", write("bare", text)), 1, [&](Group& group) {
    group.start();
    const SimulatedMember other = outsider(
        group, 5, guarded(udp_stack(), "ENCRYPT", write("saved", "\xEF\xBB\xBF" + text + "\r\n")));
    group.run_for(3s);
    CHECK(other.view().members.size() == 2);
  });
}

TEST_CASE_FIXTURE(Files, "a secret that cannot serve is refused with the cause") {
  const auto start = [](const std::string& layer) {
    Group(all_layers(), udp_stack() + ":" + layer, 1).start();
  };
  using doctest::Contains;
  CHECK_THROWS_WITH_AS(start("ENCRYPT(key_file=" + write("short", "0123456789\n") + ")"),
                       Contains("holds 10 bytes"), ConfigError);
  CHECK_THROWS_WITH_AS(start("ENCRYPT(key_file=" + path("none") + ")"),
                       Contains("cannot read key_file"), ConfigError);
  CHECK_THROWS_WITH_AS(start("SYM_ENCRYPT(keystore_name=a.jks)"),
                       Contains("ENCRYPT(key_file=PATH)"), ConfigError);
  CHECK_THROWS_WITH_AS(start("AUTH"), Contains("auth_value or key_file"), ConfigError);
}

TEST_CASE_FIXTURE(Files, "TCPGOSSIP finds members and merges, and hides them from other keys") {
  const std::string gossip = "TCP:TCPGOSSIP(initial_hosts=router)";
  on_stack(guarded(gossip, "ENCRYPT", write("key", first_key)), 3, [&](Group& group) {
    for (int i = 0; i < 5; ++i) group.start();
    group.converge(5s);
    const SimulatedMember stranger = outsider(group, 7, gossip);
    group.network().partition({0, 1}, {2, 3, 4});
    group.run_for(10s);
    group.network().heal();
    group.converge(5s);
    group.network().filter = [](const Port& from, const Port&, std::string_view frame) {
      if (from.info.bound.empty()) CHECK(frame.size() < 100);
      return true;
    };
    group.exchange(5s);
    CHECK(stranger.counter("TCP.frames_received") == 0);
    CHECK(stranger.view().members.size() == 1);
  });
}

}  // namespace covey::sim
