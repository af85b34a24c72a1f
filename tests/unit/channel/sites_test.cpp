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

}  // namespace
}  // namespace covey::test
