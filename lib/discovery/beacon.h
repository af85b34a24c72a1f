#pragma once

#include <optional>
#include <string>

#include "discovery/discovery.h"
#include "stack/child_stack.h"
#include "stack/rate_limit.h"

namespace covey {

/// Multicasts only "I am here", over a second transport. Those who hear it ask through their own.
/// The beacons have the stack's ENCRYPT and AUTH.
class BeaconDiscovery : public Discovery {
 public:
  using Discovery::Discovery;

 protected:
  /// A transport with every attribute at its default.
  ResolvedLayer default_transport(std::string_view name) const;
  /// From `start`. `label` keeps the beacons apart from any group's own frames.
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
