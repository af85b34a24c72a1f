#include "discovery/beacon.h"

#include <fmt/core.h>

#include "base/limits.h"
#include "protocols/codec.h"
#include "stack/signals.h"

namespace covey {
namespace {

/// This many members of a view contact a beacon's sender, in case one of them cannot reach it.
constexpr std::ptrdiff_t members_that_ask = 3;
/// Without ENCRYPT or AUTH anyone can send a beacon, so the number of requests that beacons cause
/// is limited.
constexpr int most_asks_per_second = 200;

}  // namespace

void BeaconDiscovery::open(ResolvedLayer transport, const std::string& label) {
  ResolvedStack resolved;
  resolved.layers.push_back(std::move(transport));
  for (const ResolvedLayer& layer : stack().resolved().layers) {
    const Rank rank = layer.type->rank;
    if (rank == Rank::encrypt || rank == Rank::auth) resolved.layers.push_back(layer);
  }
  beacons_.emplace(
      stack(), std::move(resolved), (label + " " + env().cluster()).substr(0, limits::name_bytes),
      "beacons",
      ChildStack::Handlers{[this](Batch&& beacon) { hear(beacon); },
                           [this](Event&& event) { env().pass_up(std::move(event)); }});
}

void BeaconDiscovery::find() {
  if (!beacons_) return;
  beacons_->stack().send(Batch{.body = Bytes(encode(env().self().endpoint))});
  if (view() == nullptr) tell_transport(everyone);
}

/// Announces which transport this member uses. A member on another transport hears the beacons but
/// can never contact their sender, and this lets it report why.
void BeaconDiscovery::tell_transport(MemberId to, const Endpoint& endpoint) {
  beacons_->stack().send(
      Batch{.destination = to, .endpoint = endpoint, .body = Bytes(transport_name())});
}

void BeaconDiscovery::hear_transport(const Batch& beacon) {
  const std::string_view name = beacon.body.view();
  if (name == transport_name()) return;
  env().pass_up(
      builtin_signal(Mismatch{fmt::format("{} uses {}, but another member of this cluster uses {}",
                                          env().self().name, transport_name(), name)}));
  if (view() != nullptr && beacon.destination == everyone)
    tell_transport(beacon.origin, beacon.endpoint);
}

const std::string& BeaconDiscovery::transport_name() const {
  return stack().resolved().layers.front().type->name;
}

void BeaconDiscovery::hear(const Batch& beacon) {
  if (beacon.body.view() == "UDP" || beacon.body.view() == "TCP") {
    return hear_transport(beacon);
  }
  const Endpoint sender = decode_endpoint(beacon.body.view());
  if (sender.family != env().self().endpoint.family) return count_malformed();
  if (view() != nullptr && view()->find(self_id()) - view()->members.data() >= members_that_ask) {
    return;
  }
  if (second_.allow(env().now())) asks_left_ = most_asks_per_second;
  if (asks_left_ == 0) return;
  --asks_left_;
  ask(sender);
}

}  // namespace covey
