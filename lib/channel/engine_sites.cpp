#include <fmt/core.h>

#include <algorithm>

#include "channel/engine.h"
#include "config/text.h"

namespace covey {

Status Engine::set_site_offline(const std::string& site, bool offline) {
  const std::lock_guard lock(mutex_);
  if (closing_) return Status::closed;
  if (!std::ranges::binary_search(site_switches_.known, site)) return Status::not_member;
  if (const Member* earlier = member_lacking(*view_, Feature::site_switches)) {
    throw Error(fmt::format("no site can be taken offline while {}, of release 0.1, is in the view",
                            config::excerpt(earlier->name)));
  }
  post(Signal{SwitchSite{site, offline}});
  return Status::ok;
}

std::vector<std::string> Engine::offline_sites() const {
  const std::lock_guard lock(mutex_);
  return site_switches_.offline;
}

bool Engine::handle_site_signal(const Event& event) {
  if (const auto* change = builtin_if<SitesChanged>(event)) {
    outboxes_.set_sites(change->sites);
    enqueue(
        [this, sites = change->sites] { callbacks_.call("on_sites", options_.on_sites, sites); });
    requests_.set_sites(change->sites);
  } else if (const auto* loss = builtin_if<SiteLoss>(event)) {
    enqueue([this, site = loss->site] {
      callbacks_.call("on_site_loss", options_.on_site_loss, site);
    });
  } else if (const auto* gone = builtin_if<RemoteMemberGone>(event)) {
    requests_.release_remote(gone->member, gone->site);
  } else if (const auto* switches = signal_if<SiteSwitches>(event)) {
    const std::lock_guard lock(mutex_);
    site_switches_ = *switches;
  } else {
    return false;
  }
  return true;
}

}  // namespace covey
