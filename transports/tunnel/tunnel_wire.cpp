#include <algorithm>
#include <list>

#include "transports/address_watch.h"
#include "transports/tunnel/router_link.h"
#include "transports/wires.h"

namespace covey {
namespace {

Hello client_hello(const WireSetup& setup) {
  Duration interval = setup.attributes.duration("heartbeat_interval");
  if (interval == Duration::zero()) interval = std::chrono::milliseconds(400);
  return {.role = Hello::Role::client,
          .id = setup.environment.self().id,
          .endpoint = setup.environment.self().endpoint,
          .group = setup.environment.cluster(),
          .heartbeat_interval = std::max<Duration>(interval, std::chrono::milliseconds(10)),
          .heartbeat_timeout = setup.attributes.duration("heartbeat_timeout")};
}

/// Unless one is asked for, the kernel chooses the address that leads to each router.
LocalAddress client_address(const Attributes& attributes) {
  if (attributes.text("bind_addr").empty() && attributes.text("bind_interface").empty()) return {};
  return bind_address(attributes);
}

/// Stays connected to every router, and sends each frame by one that hears its addressee.
class TunnelWire final : public Wire {
 public:
  explicit TunnelWire(const WireSetup& setup)
      : setup_{setup.loop,
               setup.environment,
               StreamOptions::from(setup.loop, setup.attributes, setup.environment),
               client_address(setup.attributes),
               client_hello(setup),
               setup.attributes.duration("reconnect_interval"),
               setup.receiver,
               [this] { release_early_frames(); }},
        overflows_(setup.environment.counter("queue_overflows")),
        address_watch_(setup.environment, setup_.local.endpoint) {
    for (const HostPort& router : setup.attributes.hosts("gossip_router_hosts")) {
      links_.emplace_back(setup_, router);
    }
  }

  const WireInfo& info() const override { return info_; }

  void send(const Endpoint& /*to*/, MemberId member, Frame frame) override {
    RouterLink* link = best_link(member);
    if (link == nullptr) {
      if (!starting()) return;
      if (early_.size() < most_early_frames) early_.emplace_back(member, std::move(frame));
      return setup_.receiver.note_connecting();
    }
    if (member == everyone) send_to_others(*link, frame);
    if (!link->send(member, std::move(frame))) ++overflows_;
  }

  void multicast(Frame frame) override { send({}, everyone, std::move(frame)); }

 private:
  static constexpr std::size_t most_early_frames = 64;

  /// Of equally good routers the first is always chosen, so that frames take one path and stay in
  /// order.
  RouterLink* best_link(MemberId member) {
    const auto merit = [member](const RouterLink& link) {
      const std::size_t reach = member == everyone ? link.roster().size() : link.reaches(member);
      return std::tuple(link.connected(), !link.quiet(), reach);
    };
    RouterLink& best = *std::ranges::max_element(links_, {}, merit);
    return best.connected() ? &best : nullptr;
  }

  /// Completes a multicast for the members that only other routers hear.
  void send_to_others(const RouterLink& chosen, const Frame& frame) {
    for (RouterLink& link : links_) {
      if (&link == &chosen || link.roster() == chosen.roster()) continue;
      for (const MemberId member : link.roster()) {
        if (member == setup_.hello.id || chosen.reaches(member)) continue;
        if (best_link(member) == &link && !link.send(member, frame)) ++overflows_;
      }
    }
  }

  bool starting() const { return std::ranges::any_of(links_, &RouterLink::starting); }

  /// The first discovery request is made before any router is connected.
  void release_early_frames() {
    for (auto& [member, frame] : std::exchange(early_, {})) send({}, member, std::move(frame));
  }

  // Room for the router's prefix keeps a full frame within one recycled block.
  WireInfo info_{.max_frame = Buffer::block_bytes - tunnel::addressee_bytes, .multicast = true};
  RouterLink::Setup setup_;
  std::uint64_t& overflows_;
  AddressWatch address_watch_;
  std::vector<std::pair<MemberId, Frame>> early_;
  std::list<RouterLink> links_;
};

}  // namespace

std::unique_ptr<Wire> open_tunnel_wire(const WireSetup& setup) {
  return std::make_unique<TunnelWire>(setup);
}

}  // namespace covey
