#include <fmt/core.h>

#include <algorithm>

#include "protocols/relay/relay_protocol.h"
#include "stack/features.h"
#include "stack/signals.h"

namespace covey::relay {
namespace {

/// Advertised by a member that would rather not be the master.
constexpr const char* reluctant_key = "RELAY2.reluctant";

void erase_routes(Label& label, const std::function<bool(const Label::Route&)>& unwanted) {
  auto& routes = *label.mutable_routes();
  routes.erase(std::remove_if(routes.begin(), routes.end(), unwanted), routes.end());
}

}  // namespace

void Relay::start() {
  if (!attributes_.boolean("can_become_site_master")) stack().advertise(reluctant_key, "1");
  known_sites_.insert(router_.sites_in_file().begin(), router_.sites_in_file().end());
  known_sites_.erase(site_);
}

void Relay::install(const View& view) {
  const auto willing = std::ranges::find_if(view.members, [](const Member& member) {
    return !member.advertised.contains(reluctant_key);
  });
  master_ = willing != view.members.end() ? willing->id : view.coordinator().id;
  sites_.install(view, master_);
  // The master may be a newcomer, and then only an older member can tell it what is offline.
  const bool oldest = view.coordinator().id == self_id();
  const bool switchable = has_feature(view, Feature::site_switches);
  if (oldest || !switchable) heard_switches_ = true;
  if (oldest && switchable && master_ != self_id()) send_switches(master_);
  if (master_ != self_id() || phase_ > Phase::draining) {
    distributor_.reset();
    return router_.close();
  }
  if (!distributor_) {
    env().log(LogLevel::info, fmt::format("this member is the master of site {}", site_));
    distributor_.emplace(
        env(), site_,
        SiteDistributor::Handlers{std::bind_front(&Relay::send_in_site, this),
                                  [this](Packet&& packet) { router_.send(packet); }});
  }
  distributor_->install(view_);
  router_.open(view.id.number, offline_);
}

void Relay::on_crossing_change() {
  if (distributor_) {
    Label routes = router_.announcement();
    // To a site that has taken this one offline, nothing is sent either.
    const auto refuses = [&](const Label::Route& route) {
      return std::ranges::count(route.offline(), site_) > 0;
    };
    erase_routes(routes, refuses);
    for (Label::Route& route : *routes.mutable_routes()) {
      route.clear_via();
      route.clear_offline();
    }
    for (const Member& member : view_->members) {
      if (member.id != self_id()) send_in_site(member.id, {routes});
    }
    take_routes(routes);
  }
  settle();
}

void Relay::take_routes(Label routes) {
  erase_routes(routes, [&](const Label::Route& route) { return offline_.contains(route.site()); });
  sites_.update(routes);
}

void Relay::switch_site(const SwitchSite& change) {
  if (newcomer_) {
    early_switches_[change.site] = change.offline;
    return;
  }
  offline_.set(change.site, change.offline);
  if (!distributor_) send_switches(master_);
  on_switches_changed();
}

void Relay::settle_switches() {
  if (!newcomer_ || !view_ || !heard_switches_ || !sites_.informed()) return;
  newcomer_ = false;
  // Each is struck off only afterwards, since a leaver must not go between two of them.
  while (!early_switches_.empty()) {
    const auto first = early_switches_.begin();
    switch_site({first->first, first->second});
    early_switches_.erase(first);
  }
  report_switches();
}

void Relay::on_switches_changed() {
  report_switches();
  for (const std::string& site : offline_.list()) sites_.drop(site);
  if (distributor_) router_.open(view_->id.number, offline_);
}

/// If the master dies first, its successor's routes will lack the change, and it is sent again.
void Relay::send_switches(MemberId master) {
  Label label;
  label.set_kind(Label::SWITCHES);
  label.set_from_site(site_);
  offline_.write(label);
  send_in_site(master, {std::move(label)});
}

void Relay::report_switches() {
  const std::vector<std::string> offline = offline_.list();
  known_sites_.insert(offline.begin(), offline.end());
  env().pass_up(
      Signal{SiteSwitches{{known_sites_.begin(), known_sites_.end()}, offline, newcomer_}});
}

void Relay::on_sites(const std::vector<std::string>& up, const std::vector<std::string>& down) {
  if (known_sites_.size() < 4 * max_sites) known_sites_.insert(up.begin(), up.end());
  report_switches();
  report_sites();
  for (const std::string& site : up) {
    env().log(LogLevel::info, fmt::format("site {} is up", site));
    outgoing_.add_site(site);
  }
  for (const std::string& site : down) {
    env().log(LogLevel::warning,
              fmt::format("site {} is {}", site, offline_.contains(site) ? "offline" : "down"));
    const bool lost = outgoing_.awaits(site);
    outgoing_.remove_site(site);
    if (lost) report_loss(site);
    pushes_.on_site_down(site);
  }
  settle();
}

void Relay::report_sites() {
  std::vector<std::string> sites = sites_.sites();
  sites.insert(std::ranges::lower_bound(sites, site_), site_);
  env().pass_up(builtin_signal(SitesChanged{std::move(sites)}));
}

}  // namespace covey::relay
