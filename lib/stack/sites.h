#pragma once

#include <string>
#include <vector>

// What RELAY2 signals to the application.
namespace covey {

/// Up: the sites that can be reached, sorted, this member's own included.
struct SitesChanged {
  std::vector<std::string> sites;
};

/// Up: messages from or to that site may have been lost.
struct SiteLoss {
  std::string site;
};

}  // namespace covey
