#include "covey/covey.h"
#include "peers.h"

namespace covey::test {
namespace {

TEST_CASE("with FLUSH each kind of message names the view in which it was sent, and else none") {
  for (const std::string layers : {":FLUSH", ":FLUSH:SEQUENCER:STATE_TRANSFER:COMPRESS", ""}) {
    Journal<ViewId> sent_in;
    Peers peers(layers);
    Peer& first = peers.join({}, [&](Peer&, const Message& got) { sent_in.add(got.sent_in); });
    Peer& second = peers.join();
    REQUIRE(second->multicast("to the others", {.no_loopback = true}) == Status::ok);
    REQUIRE(second->multicast("to all") == Status::ok);
    REQUIRE(second->send(first.id(), "to one") == Status::ok);
    REQUIRE(first->send(first.id(), "to itself") == Status::ok);
    REQUIRE(first->multicast("once", {.unreliable = true}) == Status::ok);
    const View view = first.views.await(2).back();
    CHECK(sent_in.await(5) == std::vector(5, layers.empty() ? ViewId{} : view.id));
    CHECK(view.transitional == std::vector(layers.empty() ? 0 : 1, first.id()));
    CHECK(second.views.await(1).back().transitional.empty());
    REQUIRE(eventually([&] { return std::ranges::count(second.messages.now(), "to all") == 1; }));
    CHECK(std::ranges::count(second.messages.now(), "to the others") == 0);
  }
}

TEST_CASE("a message from another site names no view, since the sites share none") {
  const auto stack_at = [](const std::string& site) {
    const std::string bridge = R"(<bridges><bridge name="f" config="SHARED_LOOPBACK"/></bridges>)";
    return R"(<config><SHARED_LOOPBACK/><FLUSH/><RELAY2 site_down_timeout="60s" site=")" + site +
           R"("><RelayConfiguration><sites><site name="lon">)" + bridge +
           R"(</site><site name="nyc">)" + bridge +
           "</site></sites></RelayConfiguration></RELAY2></config>";
  };
  Journal<std::uint64_t> near;
  Journal<std::uint64_t> far;
  std::atomic<std::size_t> sites = 0;
  Channel receiver({.stack = stack_at("lon"),
                    .cluster = "flush-lon",
                    .on_message = [&](const Message& got) { far.add(got.sent_in.number); }});
  receiver.connect(patience);
  Channel sender({.stack = stack_at("nyc"),
                  .cluster = "flush-nyc",
                  .on_message = [&](const Message& got) { near.add(got.sent_in.number); },
                  .on_sites = [&](auto& up) { sites = up.size(); }});
  sender.connect(patience);
  REQUIRE(eventually([&] { return sites == 2; }));
  REQUIRE(sender.multicast("hello") == Status::ok);
  CHECK(near.await(1)[0] == 1);
  CHECK(far.await(1)[0] == 0);
}

TEST_CASE("the C interface gives the sending view and the transitional set") {
  Journal<std::uint64_t> seen;
  const auto open = [&](bool founder) {
    covey_options* options = covey_options_new(&seen);
    covey_set_stack(options, loopback_stack(founder, ":FLUSH").c_str());
    covey_on_message(options, [](void* journal, const covey_message* message) {
      covey_message* copy = covey_message_copy(message);
      static_cast<Journal<std::uint64_t>*>(journal)->add(covey_message_sent_in(copy));
      covey_message_free(copy);
    });
    covey_channel* channel = nullptr;
    REQUIRE(covey_open("c-flush", options, &channel) == COVEY_OK);
    covey_options_free(options);
    REQUIRE(covey_connect(channel, -1) == COVEY_OK);
    return std::unique_ptr<covey_channel, decltype(&covey_free)>(channel, covey_free);
  };
  const auto first = open(true);
  const auto second = open(false);
  REQUIRE(covey_send(second.get(), COVEY_EVERYONE, "a", 1, 0, -1) == COVEY_OK);
  CHECK(seen.await(2) == std::vector<std::uint64_t>{2, 2});
  const auto check = [](void* /*user*/, const covey_view* view) {
    CHECK(covey_view_transitional(view, 0) == covey_view_member(view, 0));
    CHECK(covey_view_transitional(view, 1) == nullptr);
  };
  CHECK(covey_latest_view(first.get(), check, nullptr) == COVEY_OK);
}

}  // namespace
}  // namespace covey::test
