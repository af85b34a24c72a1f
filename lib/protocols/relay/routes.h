#pragma once

#include <compare>
#include <map>
#include <string>
#include <vector>

#include "protocols/relay/packet.h"
#include "protocols/relay/site_file.h"

namespace covey::relay {

/// The master of another site, as a member of one of this site's bridges.
struct Neighbour {
  std::size_t bridge = 0;
  MemberId member{};

  auto operator<=>(const Neighbour&) const = default;
};

struct Route {
  Neighbour next;
  /// The master of the site that the route leads to, by its id in that site's own view.
  MemberId master{};
  std::vector<std::string> via;      ///< The sites in between, nearest first.
  std::vector<std::string> offline;  ///< The sites that the one at its end has taken offline.

  bool operator==(const Route&) const = default;
};

using Routes = std::map<std::string, Route>;
/// Each neighbour's latest ROUTES.
using Offers = std::map<Neighbour, Label>;

/// Chooses a way to every site that the offers lead to: a shared bridge, or else the gateway of a
/// `forward`, or else the fewest bridges. `own` is this master's ROUTES, whose routes do not
/// matter.
///
/// If a site has two masters, the one with the later view counts, and the other gets no routes.
Routes choose_routes(const Label& own, const Offers& offers, const SiteEntry& entry);

}  // namespace covey::relay
