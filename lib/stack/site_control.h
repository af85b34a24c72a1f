#pragma once

#include <string>
#include <vector>

#include "covey/view.h"

// What a channel and RELAY2 share about sites, beside signals/sites.h.
namespace covey {

/// In a `Flow`: all unicasts that name a site. They wait apart from multicasts.
inline constexpr MemberId other_sites{UINT64_MAX};

/// Down, as the `value` of a `Signal`.
struct SwitchSite {
  std::string site;
  bool offline = false;
};

/// Up, in the same way. Both lists are sorted.
struct SiteSwitches {
  std::vector<std::string> known;  ///< The other sites that the site file names, or that were up.
  std::vector<std::string> offline;
};

}  // namespace covey
