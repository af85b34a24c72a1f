#include <fmt/core.h>

#include "files.h"
#include "protocols/relay/packet.h"
#include "sites.h"
#include "support/seeds.h"

namespace covey::sim {
namespace {

using Names = std::vector<std::string>;

/// Has the senders multicast, and send to `addressee`, every 10 ms. Returns the unicasts sent.
std::size_t load(Sites& sites, Duration duration, const std::vector<Resident*>& senders,
                 const Resident* addressee = nullptr) {
  std::size_t unicasts = 0;
  for (Duration done{}; done < duration; done += 10ms) {
    for (Resident* sender : senders) sender->multicast();
    if (addressee != nullptr && senders.front()->send(*addressee)) ++unicasts;
    sites.run_for(10ms);
  }
  return unicasts;
}

void delay_all(Sites& sites, Duration delay) {
  for (Machine machine = 0; machine < 12; ++machine)
    sites.network.conditions(machine).delay = delay;
}

void strike_sites(Sites& sites) {
  Timeline& dice = sites.timeline;
  const char site = static_cast<char>('a' + dice.below(3));
  const std::size_t place = dice.below(3);
  Resident& victim = sites.at(site, place);
  const std::size_t kind = dice.below(7);
  dice.note(fmt::format("fault {} at {}", kind, victim.self.name));
  if (!victim.running()) {
    sites.start(site, place);
  } else if (kind == 0) {
    victim.kill();
  } else if (kind == 1) {
    victim.pause(dice.up_to(8s));
  } else if (kind == 2) {
    sites.cut(site, static_cast<char>('a' + (site - 'a' + 1) % 3));
  } else if (kind == 3) {
    sites.network.conditions(victim.machine).loss = 0.2;
  } else if (kind == 4) {
    const Machine first = victim.machine - place;
    sites.network.partition({victim.machine}, {first + (place + 1) % 3, first + (place + 2) % 3});
  } else {
    sites.network.heal();
  }
}

}  // namespace

TEST_CASE("each site keeps its own view, and a multicast crosses each link once") {
  Sites sites({"abc"}, 1);
  sites.form(3);
  std::size_t crossings = 0;
  sites.network.filter = [&](const Port& from, const Port& to, std::string_view frame) {
    const auto site = [](const Port& port) { return port.machine / Sites::machines_per_site; };
    crossings += site(from) != site(to) && frame.size() > 1000 ? 1 : 0;
    return true;
  };
  sites.at('a', 1).multicast(1000);
  sites.run_for(5s);
  CHECK(crossings == 2);
  for (Resident* member : sites.live()) {
    CHECK(member->view_size == 3);
    CHECK(member->sites() == Names{"a", "b", "c"});
    CHECK(member->multicasts_from(sites.at('a', 1)) == 1);
    CHECK(member->warnings.empty());
  }
  CHECK(sites.at('c', 2).last_sender == "a1@a");
  sites.at('b', 0).multicast(100, true);
  sites.run_for(1s);
  CHECK(sites.at('c', 1).multicasts_from(sites.at('b', 0)) == 1);
}

TEST_CASE("a unicast reaches one member or the master of another site, or is reported lost") {
  Sites sites({"ab"}, 1);
  sites.form(3);
  for (const std::size_t place : {0, 1}) {
    Resident& sender = sites.at('a', place);
    sender.send(sites.at('b', 2));
    sender.send(everyone, "b");
    sender.send(everyone, "a");
    sites.run_for(1s);
    CHECK(sites.at('b', 2).unicasts_from(sender) == 1);
    CHECK(sites.at('b', 1).unicasts_from(sender) == 0);
    CHECK(sites.at('b', 0).unicasts_from(sender) == 1);
    CHECK(sites.at('a', 0).unicasts_from(sender) == 1);
    CHECK(sender.losses["b"] == 0);
    sender.send(MemberId{42}, "b");
    sites.run_for(1s);
    CHECK(sender.losses["b"] == 1);
  }
}

TEST_CASE("sites without a common bridge meet through the gateway that a forward names") {
  for (const char gateway : {'b', 'c'}) {
    Sites sites({"ab", "ac", "bd", "cd"}, 1);
    sites.forwards['a'] = fmt::format("<forward to='[d-f]' gateway='{}'/>", gateway);
    sites.form(2);
    sites.at('a', 1).multicast();
    sites.at('a', 1).send(sites.at('d', 1));
    sites.run_for(1s);
    CHECK(sites.at('d', 1).unicasts_from(sites.at('a', 1)) == 1);
    CHECK(sites.at('d', 1).multicasts_from(sites.at('a', 1)) == 1);
    CHECK(sites.at(gateway, 0).counter("RELAY2.batches_sent_over_bridges") == 2);

    sites.cut(gateway, 'd');
    load(sites, 10s, {&sites.at('a', 1)});
    sites.exchange();
    CHECK(sites.at('d', 1).multicasts_from(sites.at('a', 1)) == sites.at('a', 1).sent);
  }
}

TEST_CASE("when the bridge is cut, local traffic goes on and the site is down once") {
  Sites sites({"ab"}, 1);
  sites.form(2);
  Resident& sender = sites.at('a', 1);
  Resident& far = sites.at('b', 1);
  const std::size_t events = sender.site_events.size();
  load(sites, 1s, {&sender});
  sites.cut('a', 'b');
  load(sites, 8s, {&sender});
  CHECK(sender.sites() == Names{"a"});
  CHECK_FALSE(sender.send(far));
  load(sites, 10s, {&sender});
  CHECK(sender.site_events.size() == events + 1);
  CHECK(sender.losses["b"] == 1);
  CHECK(sites.at('a', 0).multicasts_from(sender) == 1900);

  // The gap is reported though nothing follows it.
  sites.network.heal();
  sites.await_all_sites(3s);
  sites.await(1s, [&] { return far.losses["a"] == 1; });
  sites.exchange();
}

TEST_CASE("when a site master ends under load, its successor repairs all and repeats nothing") {
  const std::vector<std::function<void(Resident&)>> endings{
      &Resident::kill, &Resident::leave, [](Resident& master) { master.pause(6s); }};
  for (std::uint64_t seed = 0; seed < 18; ++seed) {
    INFO("seed ", seed);
    const std::size_t ending = seed % 3;
    Sites sites({"ab"}, seed,
                seed >= 12 ? "<SEQUENCER/><STATE_TRANSFER/><COMPRESS min_size='1'/>" : "");
    sites.form(3);
    delay_all(sites, 5ms);
    Resident& sender = sites.at('a', 2);
    Resident& far = sites.at('b', 2);
    const std::size_t events = sender.site_events.size() + far.site_events.size();
    std::size_t unicasts = load(sites, 200ms + sites.timeline.up_to(300ms), {&sender, &far}, &far);
    endings[ending](sites.at(seed % 2 == 0 ? 'a' : 'b', 0));
    unicasts += load(sites, 7s, {&sender, &far}, &far);
    sites.run_for(3s);
    sites.exchange();
    for (Resident* member : {&sites.at('b', 1), &far}) {
      CHECK(member->multicasts_from(sender) == sender.sent);
    }
    CHECK(sender.multicasts_from(far) == far.sent);
    CHECK(far.unicasts_from(sender) == unicasts);
    CHECK(sender.site_events.size() + far.site_events.size() == events);
    CHECK(sender.losses["b"] + far.losses["a"] == 0);
  }
}

TEST_CASE("with wait_for_sites a stalled site caps the sender, and nothing is sent twice") {
  Sites sites({"ab"}, 1);
  sites.relay_attributes = "window_bytes='500K' wait_for_sites='true'";
  sites.form(2);
  Resident& sender = sites.at('a', 1);
  sites.at('b', 1).stall(true);
  for (int round = 0; round < 1000; ++round) {
    sender.multicast(20'000);
    sites.run_for(10ms);
  }
  CHECK(sender.sent * 20'000 < 3'000'000);
  sites.at('b', 1).stall(false);
  sites.exchange();
  CHECK(sites.at('b', 1).multicasts_from(sender) == sender.sent);
  CHECK(sender.counter("RELAY2.batches_sent_again") == 0);
}

TEST_CASE("a stalled or cut site holds up neither the sender's site nor a third, and is told") {
  for (const bool cut : {false, true}) {
    Sites sites({"ab", "ac"}, 1);
    sites.relay_attributes = "window_bytes='500K'";
    sites.form(2);
    Resident& sender = sites.at('a', 1);
    Resident& far = sites.at('b', 1);
    sites.exchange();
    cut ? sites.cut('a', 'b') : far.stall(true);
    for (int round = 0; round < 250; ++round) {
      REQUIRE(sender.multicast(20'000));
      sites.run_for(10ms);
    }
    sites.await(1s, [&] { return sites.at('c', 1).multicasts_from(sender) == sender.sent; });
    CHECK(std::pair(sender.losses["b"], sender.losses["c"]) == std::pair(1UL, 0UL));
    cut ? sites.network.heal() : far.stall(false);
    sites.await(5s, [&] { return sender.losses["b"] == 2 && far.losses["a"] > 0; });
    // No more than a window was ever on its way.
    CHECK(far.multicasts_from(sender) * 20'000 < 3'000'000);
    sites.exchange();
  }
}

TEST_CASE("a site stays offline through changes of master and members, and still carries others") {
  Sites sites({"ab", "bc"}, 1);
  sites.form(3);
  sites.exchange();
  const auto all_see = [&](char site, const Names& up) {
    sites.await(15s, [&] {
      return std::ranges::all_of(
          sites.live(), [&](Resident* one) { return one->site[0] != site || one->sites() == up; });
    });
  };
  sites.at('a', 0).kill();
  sites.at('a', 2).switch_site("b", true);
  CHECK_FALSE(sites.at('a', 2).reaches("b"));
  all_see('a', {"a", "c"});
  all_see('b', {"b", "c"});
  Resident& newcomer = sites.start('a', 0);
  sites.run_for(2s);
  for (const std::size_t place : {1, 2}) sites.at('a', place).kill();
  sites.run_for(15s);
  all_see('a', {"a", "c"});
  CHECK(newcomer.multicast());
  sites.await(2s, [&] { return sites.at('c', 1).has_last_of(newcomer); });
  CHECK(sites.at('b', 1).multicasts_from(newcomer) == 0);

  // The far end of a chain learns of it too.
  sites.at('c', 1).switch_site("a", true);
  all_see('a', {"a"});
  sites.at('c', 2).switch_site("a", false);
  newcomer.switch_site("b", false);
  sites.await_all_sites(2s);
  sites.exchange();
}

TEST_CASE("a newcomer's switch beats the earlier ones that it has not heard of") {
  for (const bool becomes_master : {false, true}) {
    CAPTURE(becomes_master);
    Sites sites({"ab"}, 1);
    if (becomes_master) sites.relay_attributes = "can_become_site_master='false'";
    sites.form(1);
    sites.relay_attributes.clear();
    delay_all(sites, 20ms);
    Resident& old = sites.at('a', 0);
    old.switch_site("b", true);
    for (const bool offline : {false, true, false}) {
      Resident& brief = sites.start('a', 1);
      brief.switch_site("b", offline);
      sites.await(5s, [&] { return brief.view_size == 2; });
      brief.leave();
      sites.await(10s, [&] { return !brief.running(); });
      sites.run_for(5s);
      CHECK(old.reaches("b") != offline);
    }
  }
}

TEST_CASE("a newcomer's first multicast and a leaver's last one reach the other site") {
  Sites sites({"ab"}, 1);
  sites.form(1);
  delay_all(sites, 20ms);
  Resident& brief = sites.start('a', 1);
  sites.await(5s, [&] { return brief.multicast(); });
  brief.multicast();
  brief.leave();
  sites.await(2s, [&] { return !brief.running(); });
  CHECK(sites.at('b', 0).multicasts_from(brief) == 2);
}

TEST_CASE("a leaver that gives up waiting for another site is told of the loss") {
  Sites sites({"ab"}, 1);
  sites.relay_attributes = "leave_timeout='1s'";
  sites.form(3);
  Resident& done = sites.at('a', 1);
  Resident& cut_short = sites.at('a', 2);
  done.multicast();
  sites.run_for(1s);
  sites.cut('a', 'b');
  cut_short.multicast();
  done.leave();
  cut_short.leave();
  sites.await(3s, [&] { return !done.running() && !cut_short.running(); });
  CHECK(done.losses["b"] == 0);
  CHECK(cut_short.losses["b"] == 1);
}

TEST_CASE("a member may decline to be the master, and may keep its multicasts at home") {
  Sites sites({"ab"}, 1);
  sites.relay_attributes = "can_become_site_master='false' relay_multicasts='false'";
  sites.form(1);
  sites.relay_attributes = "";
  Resident& willing = sites.start('a', 1);
  sites.run_for(3s);
  sites.at('b', 0).send(everyone, "a");
  sites.at('a', 0).multicast();
  sites.run_for(1s);
  CHECK(willing.unicasts_from(sites.at('b', 0)) == 1);
  CHECK(willing.multicasts_from(sites.at('a', 0)) == 1);
  CHECK(sites.at('b', 0).multicasts_from(sites.at('a', 0)) == 0);
}

TEST_CASE("under random faults sites deliver nothing twice, report every gap, and recover") {
  for (std::uint64_t seed = 1; seed <= test::seed_count(12); ++seed) {
    INFO("seed ", seed);
    Sites sites(seed % 2 == 0 ? Names{"abc"} : Names{"ab", "bc"}, seed,
                seed % 3 == 0 ? ":FLUSH" : "");
    if (seed % 4 < 2) sites.relay_attributes = "window_bytes='10K'";
    sites.form(3);
    for (int fault = 0; fault < 12; ++fault) {
      strike_sites(sites);
      for (std::size_t step = sites.timeline.below(30); step > 0; --step) {
        const auto live = sites.live();
        if (live.empty()) break;
        Resident& sender = *live[sites.timeline.below(live.size())];
        sender.multicast(3000);
        sender.send(*live[sites.timeline.below(live.size())]);
        sites.run_for(sites.timeline.up_to(400ms));
      }
    }
    sites.network.heal();
    for (const char site : {'a', 'b', 'c'}) sites.start(site, 3);
    sites.run_for(40s);
    sites.await_all_sites(60s);
    sites.exchange();
  }
}

TEST_CASE("a label from a bridge is read only if it is sound") {
  relay::Packet packet{.batch = {.headers = "above", .body = Bytes("data")}};
  packet.label.set_from_site("a");
  packet.label.add_targets()->set_site("b");
  const Batch packed = relay::pack_packet(relay::Packet(packet));
  CHECK(relay::unpack_packet(packed)->batch.headers == "above");
  CHECK(relay::unpack_packet(packed)->batch.body.view() == "data");
  for (std::size_t size = 0; size + 4 < packed.body.size(); ++size) {
    CHECK_FALSE(relay::unpack_packet({.body = packed.body.slice(0, size)}));
  }
  packet.label.set_from_name(std::string(20'000, 'n'));
  CHECK_FALSE(relay::unpack_packet(relay::pack_packet(std::move(packet))));
}

TEST_CASE_FIXTURE(Files, "a site file is found, with its bridges beside it, as editors save it") {
  write("sites/link.stack", "UDP(mcast_port=7100)");
  const std::string file = write(
      "sites/relay.xml",
      "\xEF\xBB\xBF<?xml version='1.0'?>\r\n<RelayConfiguration xmlns='urn:jgroups:relay:1.0'>\r\n"
      "<sites><!-- two -->\r\n<site name='far'/><site name=' ${home:lon} '><bridges>\r\n"
      "<bridge config='${link:link}.stack'/></bridges></site></sites></RelayConfiguration>\r\n");
  const std::string key = write("key", std::string(32, 'k'));
  on_stack(fmt::format("UDP:ENCRYPT(key_file={}):relay.RELAY3(site=lon;config={})", key, file), 1,
           [](Group& group) {
             group.form(1);
             CHECK(group[0].warnings("this site is encrypted, but bridge bridge is not") == 1);
           });
}

TEST_CASE_FIXTURE(Files, "a bridge whose TLS is switched off does not pass for encrypted") {
  const std::string key = write("key", std::string(32, 'k'));
  const std::string file =
      write("relay.xml",
            "<RelayConfiguration><sites><site name='a'><bridges><bridge config='TUNNEL("
            "gossip_router_hosts=router;tls.enabled=false;tls.keystore_path=own.pem)'/>"
            "</bridges></site></sites></RelayConfiguration>");
  on_stack(fmt::format("UDP:ENCRYPT(key_file={}):RELAY2(site=a;config={})", key, file), 1,
           [](Group& group) {
             group.form(1);
             CHECK(group[0].warnings("this site is encrypted, but") == 1);
           });
}

TEST_CASE_FIXTURE(Files, "a mistake in a site file is refused at every member, with its place") {
  const auto refusal = [&](const std::string& sites) -> std::string {
    const std::string file = write(
        "relay.xml", "<RelayConfiguration><sites>\n" + sites + "</sites></RelayConfiguration>");
    try {
      Group(all_layers(), "UDP:RELAY2(site=a;config=" + file + ")", 1).start();
    } catch (const ConfigError& error) {
      return error.what();
    }
    return "none";
  };
  const auto site = [](const std::string& inner) { return "<site name='a'>" + inner + "</site>"; };
  const auto bridge = [&](const std::string& attributes) {
    return site("<bridges><bridge " + attributes + "/></bridges>");
  };
  using doctest::Contains;
  CHECK(refusal("<site name='b'/>").c_str() == Contains("site=a is not among the sites: b"));
  CHECK(refusal(site("") + site("")).c_str() == Contains("two sites are named a"));
  CHECK(refusal("<site name='a'>").c_str() == Contains("malformed XML"));
  CHECK(refusal(site("<bridge/>")).c_str() == Contains("relay.xml:2:16: <bridge> stands where"));
  CHECK(refusal(bridge("")).c_str() == Contains("needs the attribute config"));
  CHECK(refusal(bridge("config='none.xml'")).c_str() == Contains("none.xml"));
  CHECK(refusal(bridge("config='${nowhere}'")).c_str() == Contains("is not set"));
  CHECK(refusal(bridge("config='UDP:RELAY2(site=a;config=b)'")).c_str() ==
        Contains("RELAY2 itself"));
  CHECK(refusal(site("<forwards><forward to='[' gateway='b'/></forwards>")).c_str() ==
        Contains("regular expression"));
}

}  // namespace covey::sim
