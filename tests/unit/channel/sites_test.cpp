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
