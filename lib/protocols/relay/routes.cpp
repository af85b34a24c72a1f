#include "protocols/relay/routes.h"

#include <algorithm>
#include <tuple>

#include "protocols/relay/offline_sites.h"

namespace covey::relay {
namespace {

bool supersedes(const Label& one, const Label& other) {
  return one.from_site() == other.from_site() &&
         std::pair(one.sequence(), one.from()) > std::pair(other.sequence(), other.from());
}

bool is_superseded(const Label& master, const Offers& offers) {
  return std::ranges::any_of(offers,
                             [&](const auto& offer) { return supersedes(offer.second, master); });
}

void keep_better(Routes& routes, const std::string& site, Route route, const SiteEntry& entry) {
  const auto cost = [&](const Route& way) {
    const bool direct = way.via.empty();
    return std::tuple(!direct, direct || !entry.prefers(site, way.via.front()), way.via.size());
  };
  const auto known = routes.find(site);
  if (known == routes.end() ? routes.size() + 1 < max_sites : cost(route) < cost(known->second)) {
    routes[site] = std::move(route);
  }
}

}  // namespace

Routes choose_routes(const Label& own, const Offers& offers, const SiteEntry& entry) {
  Routes routes;
  if (is_superseded(own, offers)) return routes;
  const std::string& home = own.from_site();
  for (const auto& [neighbour, offer] : offers) {
    if (offer.from_site() == home || is_superseded(offer, offers)) continue;
    keep_better(routes, offer.from_site(),
                {neighbour, MemberId{offer.from()}, {}, offline_in(offer)}, entry);
    for (const Label::Route& further : offer.routes()) {
      // A route that leads back through this site is skipped, because it would keep a lost site
      // reachable for ever.
      if (further.site() == home || std::ranges::count(further.via(), home) > 0) continue;
      if (further.via_size() + 1 >= max_hops) continue;
      Route route{neighbour,
                  MemberId{further.master()},
                  {offer.from_site()},
                  {further.offline().begin(), further.offline().end()}};
      route.via.insert(route.via.end(), further.via().begin(), further.via().end());
      keep_better(routes, further.site(), std::move(route), entry);
    }
  }
  return routes;
}

}  // namespace covey::relay
