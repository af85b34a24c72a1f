#include "covey/covey.h"
#include "covey/fork.h"
#include "peers.h"

namespace covey::test {
namespace {

std::string site_stack(const std::string& site) {
  const std::string bridge = R"(<bridges><bridge name="b" config="SHARED_LOOPBACK"/></bridges>)";
  return R"(<config><SHARED_LOOPBACK/><FD_ALL timeout="120s"/><RELAY2 site_down_timeout="60s" site=")" +
         site + R"("><RelayConfiguration><sites><site name="lon">)" + bridge +
         R"(</site><site name="nyc">)" + bridge +
         "</site></sites></RelayConfiguration></RELAY2></config>";
}

TEST_CASE("a request to a member of another site ends when that member leaves") {
  for (const bool to_master : {false, true}) {
    std::atomic<std::size_t> sites = 0;
    std::atomic<bool> asked = false;
    const auto note = [&](const Message&) { asked = true; };
    Channel master({.stack = site_stack("lon"), .cluster = "lon", .on_message = note});
    master.connect(patience);
    Channel worker(
        {.stack = site_stack("lon"), .cluster = "lon", .on_message = note, .join_only = true});
    worker.connect(patience);
    Channel asker({.stack = site_stack("nyc"), .cluster = "nyc", .on_sites = [&](auto& up) {
                     sites = up.size();
                   }});
    asker.connect(patience);
    REQUIRE(eventually([&] { return sites == 2; }));

    Channel& leaver = to_master ? master : worker;
    const std::jthread leave([&] {
      eventually([&] { return asked.load(); });
      leaver.close();
    });
    const Address by_id{leaver.self().id, "lon"};
    CHECK(asker.request(to_master ? Address::master_of("lon") : by_id, "?", patience).status ==
          Status::not_member);
    CHECK(asker.request(by_id, "?", patience).status == Status::not_member);
  }
}

TEST_CASE("a multicast can stay at its site, and a site can be taken offline") {
  Journal<std::string> far_messages;
  Journal<std::string> own_messages;
  std::atomic<std::size_t> sites = 0;
  Channel far(
      {.stack = site_stack("lon"), .cluster = "lon", .on_message = [&](const Message& message) {
         far_messages.add(std::string(message.data));
       }});
  far.connect(patience);
  Channel own({.stack = site_stack("nyc"),
               .cluster = "nyc",
               .on_message =
                   [&](const Message& message) {
                     own_messages.add(message.from.site + std::string(message.data));
                   },
               .on_sites = [&](auto& up) { sites = up.size(); }});
  own.connect(patience);
  REQUIRE(eventually([&] { return sites == 2; }));
  for (const char* text : {"1", "here", "here", "2"})
    own.multicast(text, {.this_site_only = text[0] == 'h'});
  CHECK(own_messages.await(4) == Texts{"1", "here", "here", "2"});
  CHECK(far_messages.await(2) == Texts{"1", "2"});

  CHECK(own.take_site_offline("lom") == Status::not_member);
  CHECK(own.take_site_offline("nyc") == Status::not_member);
  CHECK(own.take_site_offline("lon") == Status::ok);
  REQUIRE(eventually([&] { return sites == 1; }));
  CHECK(own.offline_sites() == Texts{"lon"});
  CHECK(own.send(Address::master_of("lon"), "lost") == Status::not_member);
  CHECK(own.bring_site_online("lon") == Status::ok);
  REQUIRE(eventually([&] { return sites == 2; }));
  CHECK(own.send(Address::master_of("lon"), "3") == Status::ok);
  CHECK(far_messages.await(3).back() == "3");
}

TEST_CASE("the C interface hears of sites, and sends to them") {
  Journal<std::string> far_messages;
  Channel far(
      {.stack = site_stack("lon"), .cluster = "lon", .on_message = [&](const Message& message) {
         far_messages.add(std::string(message.data));
         far.reply(message.reply_to, "answer");
       }});
  far.connect(patience);
  Journal<std::string> seen;
  covey_options* options = covey_options_new(&seen);
  covey_set_stack(options, site_stack("nyc").c_str());
  covey_on_sites(options, [](void* user, const char* const* sites, size_t count) {
    if (count == 2) static_cast<Journal<std::string>*>(user)->add(std::string(sites[0]) + sites[1]);
  });
  covey_channel* channel = nullptr;
  REQUIRE(covey_open("nyc", options, &channel) == COVEY_OK);
  covey_options_free(options);
  covey_connect(channel, -1);
  CHECK(seen.await(1) == Texts{"lonnyc"});
  const auto note = [](void* user, uint64_t /*from*/, const void* data, size_t size) {
    static_cast<Journal<std::string>*>(user)->add({static_cast<const char*>(data), size});
  };
  CHECK(covey_site_send(channel, "lon", static_cast<uint64_t>(far.self().id), "one", 3, 0, -1) ==
        COVEY_OK);
  far_messages.await(1);
  CHECK(covey_site_request(channel, "lon", COVEY_SITE_MASTER, "two", 3, -1, note, &seen) ==
        COVEY_OK);
  CHECK(far_messages.now() == Texts{"one", "two"});
  CHECK(seen.now().back() == "answer");
  CHECK(covey_site_send(channel, "sfo", COVEY_SITE_MASTER, "", 0, 0, -1) == COVEY_NOT_MEMBER);
  covey_free(channel);
}

std::string stack_with_state(const std::string& site) {
  std::string stack = site_stack(site);
  return stack.replace(stack.find("<RELAY2 "), 8,
                       R"(<STATE_TRANSFER/><RELAY2 max_push_bytes="1M" )");
}

/// A member whose state is one text.
struct TextKeeper {
  TextKeeper(const std::string& site, std::string initial, bool joins = false)
      : text(std::move(initial)),
        channel({.stack = stack_with_state(site),
                 .cluster = site,
                 .get_state =
                     [this] { return [rest = text]() mutable { return std::exchange(rest, {}); }; },
                 .on_state =
                     [this](const StatePiece& piece) {
                       text = (piece.first ? "" : text) + std::string(piece.data);
                       if (piece.last) taken.add(text);
                     },
                 .join_only = joins}) {
    channel.connect(patience);
    REQUIRE(channel.await_state(patience) == Status::ok);
  }

  std::string text;
  Journal<std::string> taken;
  Channel channel;
};

TEST_CASE("a state is pushed to every member of another site, or the cause is named") {
  TextKeeper far("lon", "stale");
  TextKeeper second("lon", "", true);
  {
    TextKeeper large("nyc", std::string(2 << 20, 'x'));
    CHECK_THROWS_WITH_AS(large.channel.push_state("lon"), doctest::Contains("max_push_bytes"),
                         Error);
  }
  TextKeeper own("nyc", "fresh");
  CHECK_THROWS_AS(own.channel.push_state("lom"), ConfigError);
  own.channel.push_state("lon");
  CHECK(far.taken.now() == Texts{"fresh"});
  CHECK(second.taken.now() == Texts{"stale", "fresh"});

  Journal<std::string> failures;
  own.channel.take_site_offline("lon");
  own.channel.push_state("lon", patience, [&](const std::string& failure) {
    failures.add(failure);
    CHECK_THROWS_WITH(own.channel.push_state("lon"), doctest::Contains("a callback cannot wait"));
    failures.add("");
  });
  CHECK(failures.await(2)[0].c_str() == doctest::Contains("site lon: that site is offline"));
  own.channel.close();
  CHECK_THROWS_AS(own.channel.push_state("lon"), Error);
}

TEST_CASE("a polled C program pushes its state") {
  TextKeeper far("lon", "stale");
  covey_options* options = covey_options_new(nullptr);
  covey_set_stack(options, stack_with_state("nyc").c_str());
  covey_set_polled(options, 1);
  const auto give = [](void* /*user*/, uint64_t index, const void** data) -> size_t {
    *data = "from C";
    return index == 0 ? 6 : 0;
  };
  covey_on_state(options, give, [](void*, const void*, size_t, int, int) {});
  covey_channel* channel = nullptr;
  REQUIRE(covey_open("nyc", options, &channel) == COVEY_OK);
  covey_options_free(options);
  CHECK(covey_push_state(channel, "lon", -1) == COVEY_FAILED);
  covey_connect(channel, -1);
  CHECK(covey_await_state(channel, -1) == COVEY_OK);
  CHECK(covey_push_state(channel, "sfo", -1) == COVEY_INVALID);
  CHECK(covey_push_state(channel, "lon", -1) == COVEY_OK);
  CHECK(far.taken.now() == Texts{"from C"});
  covey_free(channel);
}

TEST_CASE("with FORK the main channel reaches other sites, and a fork that would not is refused") {
  const auto with_fork = [](const std::string& site, const std::string& attribute) {
    std::string stack = site_stack(site);
    return stack.replace(stack.find("<RELAY2 "), 8,
                         R"(<FORK max_credits="10K"/><RELAY2 )" + attribute);
  };
  Journal<std::string> messages;
  Channel far({.stack = with_fork("lon", R"(relay_multicasts="false" )"),
               .cluster = "lon",
               .on_message = [&](const Message& got) { messages.add(std::string(got.data)); }});
  CHECK_NOTHROW(Fork(far, {"local"}));
  far.connect(patience);
  std::atomic<std::size_t> sites = 0;
  Channel sender({.stack = with_fork("nyc", ""), .cluster = "nyc", .on_sites = [&](auto& up) {
                    sites = up.size();
                  }});
  CHECK_THROWS_WITH_AS(Fork(sender, {"local"}), doctest::Contains("within its site"), ConfigError);
  sender.connect(patience);
  REQUIRE(eventually([&] { return sites == 2; }));
  for (int i = 0; i < 500; ++i) sender.multicast(std::to_string(i) + std::string(2000, ' '));
  CHECK(messages.await(500).back().starts_with("499 "));
}

}  // namespace
}  // namespace covey::test
