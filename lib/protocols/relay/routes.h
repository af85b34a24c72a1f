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
  MemberId master{};             ///< Of the site that it leads to, in that site's own view.
  std::vector<std::string> via;  ///< The sites in between, nearest first.

  bool operator==(const Route&) const = default;
};

using Routes = std::map<std::string, Route>;
/// Each neighbour's latest ROUTES.
using Offers = std::map<Neighbour, Label>;

/// Chooses a way to every site that the offers lead to: a shared bridge, or else the gateway of a
/// `forward`, or else the fewest bridges. `own` is this master's ROUTES, whose routes do not
/// matter.
///
/// Of two masters of one site, the one with the later view counts; the other finds no way.
Routes choose_routes(const Label& own, const Offers& offers, const SiteEntry& entry);

}  // namespace covey::relay
