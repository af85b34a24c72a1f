#pragma once

#include <optional>
#include <string>

#include "discovery/discovery.h"
#include "stack/child_stack.h"
#include "stack/rate_limit.h"

namespace covey {

/// Discovery by beacons. A beacon says only "I am here", and is multicast over a second transport.
/// A member that hears one sends a discovery request to its sender over the main transport. Beacons
/// are protected by the stack's ENCRYPT and AUTH.
class BeaconDiscovery : public Discovery {
 public:
  using Discovery::Discovery;

 protected:
  /// Opens the beacons' transport; call it from `start`. `label` keeps the beacons apart from any
  /// group's own frames.
  void open(ResolvedLayer transport, const std::string& label);

 private:
  void find() override;
  void hear(const Batch& beacon);
  void tell_transport(MemberId to, const Endpoint& endpoint = {});
  void hear_transport(const Batch& beacon);
  const std::string& transport_name() const;

  RateLimit second_{std::chrono::seconds(1)};
  int asks_left_ = 0;
  std::optional<ChildStack> beacons_;
};

}  // namespace covey
