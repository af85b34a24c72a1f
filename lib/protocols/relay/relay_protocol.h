#pragma once

#include <map>
#include <optional>
#include <set>

#include "protocols/control.h"
#include "protocols/relay/bridge_router.h"
#include "protocols/relay/incoming.h"
#include "protocols/relay/outgoing.h"
#include "protocols/relay/site_distributor.h"
#include "protocols/relay/site_table.h"
#include "protocols/relay/state_pushes.h"
#include "stack/rate_limit.h"
#include "stack/signals/sites.h"
#include "stack/site_control.h"

namespace covey::relay {

/// A packet goes from its sender to the site's master, over bridges to the far master, and on to
/// the members there. Any of those steps may lose it when a master changes; the two ends repair
/// that.
///
/// relay.cpp holds the packets' way; relay_sites.cpp the master, the sites that are up, and taking
/// one offline.
class Relay final : public ControlProtocol {
 public:
  Relay(Environment& environment, const Attributes& attributes);

  void start() override;
  void handle_down(Batch&& batch) override;
  void handle_up(Batch&& batch) override;
  void notify_up(Event&& event) override;
  void notify_down(Event&& event) override;

 private:
  enum class Phase { member, draining, closing_bridges, leaving };

  void install(const View& view);
  void multicast(Batch&& batch);
  void send_out(Packet&& packet);
  void send_in_site(MemberId to, Packet&& packet);
  void receive_outbound(Packet&& packet);
  void receive_answer(const Label& label);
  void on_gap(const std::string& site);
  void receive_control(MemberId from, Label& label);
  void on_crossing_change();
  void take_routes(Label routes);
  void switch_site(const SwitchSite& change);
  void settle_switches();
  void on_switches_changed();
  void send_switches(MemberId master);
  void report_switches();
  void on_sites(const std::vector<std::string>& up, const std::vector<std::string>& down);
  void check_remote(const CheckRemoteMember& check);
  void report_gone(MemberId member, const std::string& site);
  void report_sites();
  void report_loss(const std::string& site);
  void settle();
  void report_flow(MemberId destination, bool blocked);
  void close_bridges();

  const Attributes& attributes_;
  const std::string& site_ = attributes_.text("site");
  const std::size_t window_ = attributes_.size("window_bytes");
  const bool relay_multicasts_ = attributes_.boolean("relay_multicasts");
  const bool wait_for_sites_ = attributes_.boolean("wait_for_sites");
  std::shared_ptr<const View> view_;
  MemberId master_{};
  Phase phase_ = Phase::member;
  Leave leave_;
  /// For each site, who was its master when a message last went to "the master".
  std::map<std::string, MemberId> addressed_masters_;
  bool blocked_below_ = false;
  std::set<MemberId> blocked_;
  OfflineSites offline_;
  /// A newcomer's change would lose against the earlier ones that it has not heard of, so it waits
  /// here until the site has told of those.
  std::map<std::string, bool> early_switches_;
  bool heard_switches_ = false;
  bool newcomer_ = true;
  std::set<std::string> known_sites_;

  SiteTable sites_;
  OutgoingStreams outgoing_;
  IncomingStreams incoming_;
  BridgeRouter router_;
  std::optional<SiteDistributor> distributor_;  ///< While this member is the master.
  StatePushes pushes_;
  Timer leave_timer_{env(), [this] { close_bridges(); }};
  CappedWarning losses_{env(), "losses"};
  CappedWarning overruns_{env(), "site_overruns"};
  CappedWarning misplaced_{env(), "frames_of_another_site"};
};

}  // namespace covey::relay
