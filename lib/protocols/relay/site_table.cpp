#include "protocols/relay/site_table.h"

#include "protocols/relay/site_file.h"

namespace covey::relay {
namespace {

/// At the master's own site the wait is longer, because a new master may have to wait until the
/// bridge has also removed the old one.
constexpr int takeover_patience_factor = 3;

}  // namespace

SiteTable::SiteTable(Environment& environment, Duration patience, Changed changed)
    : environment_(environment), patience_(patience), changed_(std::move(changed)) {}

void SiteTable::update(const Label& routes) {
  if (routes.sequence() < view_number_) return;
  view_number_ = routes.sequence();
  expect(MemberId{routes.from()});
  source_ = MemberId{routes.from()};
  for (auto& [name, site] : sites_) doubt(site, patience_);
  std::vector<std::string> up;
  for (const Label::Route& route : routes.routes()) {
    const bool known = sites_.contains(route.site());
    if (!known && sites_.size() == max_sites) continue;
    if (!known) up.push_back(route.site());
    sites_[route.site()] = {MemberId{route.master()}};
  }
  if (!up.empty()) changed_(up, {});
}

void SiteTable::install(const View& view, MemberId master) {
  // The old master may have announced a view that its successor never saw.
  if (!view.contains(source_)) view_number_ = 0;
  expect(master);
}

void SiteTable::drop(const std::string& site) {
  if (sites_.erase(site) > 0) changed_({}, {site});
}

void SiteTable::expect(MemberId master) {
  if (master == source_) return;
  for (auto& [name, site] : sites_) doubt(site, takeover_patience_factor * patience_);
}

void SiteTable::doubt(Site& site, Duration patience) {
  if (site.down_at != TimePoint::max()) return;
  site.down_at = environment_.now() + patience;
  timer_.start_within(patience);
}

void SiteTable::expire() {
  const TimePoint now = environment_.now();
  std::vector<std::string> down;
  for (const auto& [name, site] : sites_) {
    if (site.down_at <= now) {
      down.push_back(name);
    } else if (site.down_at != TimePoint::max()) {
      timer_.start_within(site.down_at - now);
    }
  }
  for (const std::string& name : down) sites_.erase(name);
  if (!down.empty()) changed_({}, down);
}

std::vector<std::string> SiteTable::sites() const {
  std::vector<std::string> names;
  names.reserve(sites_.size());
  for (const auto& [name, site] : sites_) names.push_back(name);
  return names;
}

MemberId SiteTable::master_of(const std::string& site) const {
  const auto found = sites_.find(site);
  return found != sites_.end() ? found->second.master : everyone;
}

}  // namespace covey::relay
