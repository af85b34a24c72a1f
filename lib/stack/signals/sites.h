#pragma once

#include <string>
#include <vector>

#include "covey/view.h"

// What RELAY2 and the application signal to each other.
namespace covey {

/// Up: the sites that can be reached, sorted, this member's own included.
struct SitesChanged {
  std::vector<std::string> sites;
};

/// Up: messages from or to that site may have been lost.
struct SiteLoss {
  std::string site;
};

/// Down: find out whether this member of another site is still there. Zero stands for its master.
struct CheckRemoteMember {
  MemberId member{};
  std::string site;
};

/// Up: the member that `CheckRemoteMember` asked about is no longer at its site.
struct RemoteMemberGone {
  MemberId member{};
  std::string site;
};

}  // namespace covey
