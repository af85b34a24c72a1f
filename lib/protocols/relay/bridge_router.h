#pragma once

#include <deque>
#include <functional>
#include <string>

#include "covey/attributes.h"
#include "protocols/relay/bridge.h"
#include "protocols/relay/offline_sites.h"
#include "protocols/relay/routes.h"
#include "stack/rate_limit.h"
#include "stack/timer.h"

namespace covey::relay {

/// Routes packets over a site's bridges. Every member has one of these, but only the site master's
/// is open.
class BridgeRouter {
 public:
  struct Handlers {
    /// Called with each packet whose only target is this site.
    PacketSink arrive;
    /// The routes have changed, or a bridge has closed.
    std::function<void()> changed;
  };

  /// Reads the site file and the bridges' stacks, so that a mistake in them shows at once rather
  /// than when this member takes over. Throws `ConfigError`.
  BridgeRouter(StackEnvironment& environment, const Attributes& attributes, Handlers handlers);

  /// Called for each view of the site in which this member is the master, and for each change of
  /// `offline`. Such a site still carries what is for others.
  void open(std::uint64_t view_number, const OfflineSites& offline);
  void close();
  bool is_closed() const;
  const std::vector<std::string>& sites_in_file() const { return entry_.all_sites; }

  /// Sends one copy to each neighbour that leads to a target.
  void send(const Packet& packet);
  /// Returns the ROUTES message in which this master announces the sites that it reaches.
  Label announcement() const;

 private:
  void receive(const Neighbour& from, Packet&& packet);
  void on_bridge_change(std::size_t bridge);
  void reroute(bool announce);
  void warn_of_second_master();

  StackEnvironment& environment_;
  Handlers handlers_;
  SiteEntry entry_;
  Label own_;
  Offers offers_;
  Routes routes_;
  std::deque<Bridge> bridges_;
  /// A master that has been replaced stays on the bridge for a while, which is worth no warning.
  Duration takeover_time_;
  Timer second_master_timer_{environment_, [this] { warn_of_second_master(); }};
  CappedWarning second_masters_{environment_, "second_masters"};
  std::uint64_t& crossed_ = environment_.counter("batches_sent_over_bridges");
};

}  // namespace covey::relay
