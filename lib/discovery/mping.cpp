#include <fmt/core.h>

#include <algorithm>

#include "base/hash.h"
#include "config/values.h"
#include "covey/error.h"
#include "discovery/layers.h"
#include "protocols/codec.h"
#include "protocols/discovery/discovery.h"
#include "stack/frame.h"
#include "stack/rate_limit.h"
#include "transports/layers.h"

namespace covey {
namespace {

/// Multicasts only "I am here". Those who hear it ask through the transport, so that the answer has
/// whatever protection the stack gives.
class MulticastPing final : public Discovery, WireReceiver {
 public:
  MulticastPing(Environment& environment, const Attributes& attributes)
      : Discovery(environment), attributes_(attributes) {}

  void start() override {
    if (!env().self().endpoint.empty()) wire_ = stack().host().open_wire(as_udp(), env(), *this);
  }

 private:
  static constexpr std::size_t members_that_ask = 3;
  static constexpr int most_asks_per_second = 200;

  ResolvedLayer as_udp() const {
    const std::vector<LayerType> types = transport_layers();
    ResolvedLayer udp{
        std::make_shared<LayerType>(*std::ranges::find(types, "UDP", &LayerType::name))};
    for (const Attribute& row : udp.type->attributes) {
      udp.attributes.set(row.name, config::default_value(row), false);
    }
    for (const char* name : {"bind_addr", "mcast_addr", "mcast_port", "ip_ttl"}) {
      udp.attributes.set(name, attributes_.value(name), attributes_.written(name));
    }
    const Endpoint& bound = stack().wire().bound;
    if (!attributes_.written("bind_addr")) udp.attributes.set("bind_addr", bound.host(), true);
    return udp;
  }

  void find() override {
    if (!wire_) return;
    Batch beacon{.origin = self_id(), .headers = encode(env().self().endpoint)};
    wire_->multicast(encode_frame(cluster_, std::move(beacon)));
  }

  void receive(Bytes frame, const Endpoint& /*source*/) override {
    Batch beacon;
    if (decode_frame(cluster_, frame, beacon) != FrameFault::none) {
      ++env().counter("foreign_frames");
      return;
    }
    const Contact sender{beacon.origin, decode_endpoint(beacon.headers)};
    if (sender.endpoint.family != env().self().endpoint.family) return count_malformed();
    if (sender.id == self_id() || !is_my_turn()) return;
    // Anyone can send a beacon, so what one sets off is bounded.
    if (second_.allow(env().now())) asks_left_ = most_asks_per_second;
    if (asks_left_ == 0) return;
    --asks_left_;
    stack().enter([this, sender] { ask(sender); });
  }

  bool is_my_turn() const {
    return !view() ||
           std::size_t(view()->find(self_id()) - view()->members.data()) < members_that_ask;
  }

  Attributes attributes_;
  std::uint64_t cluster_ = stable_hash("MPING " + env().cluster());
  RateLimit second_{std::chrono::seconds(1)};
  int asks_left_ = 0;
  std::unique_ptr<Wire> wire_;
};

void validate_mping(const Attributes& attributes) {
  const auto group = Endpoint::parse(attributes.text("mcast_addr"), 0);
  if (group && !group->is_multicast()) {
    throw ConfigError(fmt::format("mcast_addr={} is not a multicast address", group->host()));
  }
}

}  // namespace

LayerType mping_layer() {
  using enum AttributeType;
  return {"MPING",
          "Finds members by IP multicast, for a transport that has none",
          Rank::discovery,
          {{"bind_addr", text, "", "Where to multicast from; by default the transport's address"},
           {.name = "mcast_addr",
            .default_value = "230.5.6.7",
            .help = "The multicast group; ff0e::8:8:8 by default where bind_addr is IPv6",
            .aliases = {"mcast_group_addr"}},
           {"mcast_port", integer, "7555", "The multicast port", 1, 65535},
           {"ip_ttl", integer, "8", "How many routers a multicast may cross", 0, 255}},
          create_layer<MulticastPing>,
          validate_mping};
}

}  // namespace covey
