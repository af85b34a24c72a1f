// Two sites of two members each, in one process. Each site is a group of its own, and the sites'
// masters meet on a TCP bridge. The argument is the first of two free ports.
#include <covey/channel.h>

#include <deque>
#include <iostream>
#include <latch>
#include <mutex>
#include <string>
#include <utility>

namespace {

// In production the first layer is UDP or TCP, and the bridge is the "wan" preset with ENCRYPT.
constexpr const char* stack = R"(
<config>
  <SHARED_LOOPBACK/>
  <relay.RELAY2 site="${site}">
    <RelayConfiguration><sites>
      <site name="${site}"><bridges>
        <bridge name="global" config="TCP(bind_addr=127.0.0.1;bind_port=${port};port_range=1):
                                      TCPPING(initial_hosts=127.0.0.1[${port}]):FD_SOCK"/>
      </bridges></site>
    </sites></RelayConfiguration>
  </relay.RELAY2>
</config>)";

void say(const std::string& line) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  std::cout << line << std::endl;
}

class Office {
 public:
  Office(const std::string& name, const std::string& site, const std::string& port,
         std::latch& connected, std::latch& greeted)
      : channel({.stack = stack,
                 .cluster = site,
                 .name = name,
                 .variables = {{"site", site}, {"port", port}},
                 .on_message =
                     [this, name, &greeted](const covey::Message& message) {
                       if (message.reply_to) return void(channel.reply(message.reply_to, name));
                       const covey::Member& from = message.from;
                       say(name + " heard " + from.name +
                           (from.site.empty() ? "" : "@" + from.site) + ": " +
                           std::string(message.data));
                       greeted.count_down();
                     },
                 .on_sites =
                     [&connected, first = true](const auto& sites) mutable {
                       if (sites.size() == 2 && std::exchange(first, false)) connected.count_down();
                     }}) {
    channel.connect();
  }

  covey::Channel channel;
};

}  // namespace

int main(int argc, char** argv) {
  std::latch connected(4);
  std::latch greeted(4);
  std::deque<Office> offices;
  for (const std::string name : {"lon1", "lon2", "nyc1", "nyc2"}) {
    offices.emplace_back(name, name.substr(0, 3), argc > 1 ? argv[1] : "7900", connected, greeted);
  }
  connected.wait();

  covey::Channel& lon2 = offices[1].channel;
  lon2.multicast("hello, everyone");
  greeted.wait();
  const covey::Reply reply =
      lon2.request(covey::Address::master_of("nyc"), "who is there?", std::chrono::seconds(30));
  say("lon2 asked the master of nyc, and " + reply.data + " answered");
  return reply.status == covey::Status::ok ? 0 : 1;
}
