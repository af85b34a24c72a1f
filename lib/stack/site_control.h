#pragma once

#include <string>
#include <vector>

#include "covey/bytes.h"
#include "covey/clock.h"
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
  /// This member is new, and has yet to hear from its site which sites are up or offline.
  bool provisional = false;
};

/// Down: give this member's state to all members of that site. One `PushEnded` is the answer.
struct PushState {
  std::uint64_t request = 0;
  std::string site;
  TimePoint deadline;
};

/// Up.
struct PushEnded {
  std::uint64_t request = 0;
  std::string failure;  ///< Empty if every member of the site has the state.
};

/// Up: the application is to answer with one `Snapshot`, which it reads between two deliveries.
struct SnapshotWanted {
  std::uint64_t transfer = 0;
  std::size_t max_bytes = 0;
};

/// Down: the whole state, in the parts that `StateGiven` would carry.
struct Snapshot {
  enum class Outcome { whole, too_large, failed };

  std::uint64_t transfer = 0;
  Outcome outcome = Outcome::whole;
  std::vector<Bytes> parts = {};
};

}  // namespace covey
