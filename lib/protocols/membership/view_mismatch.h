#pragma once

#include <map>
#include <vector>

#include "covey/clock.h"
#include "stack/signals.h"

namespace covey {

/// Finds members whose heartbeats keep naming another view, although views are being exchanged.
/// This catches a member that can send but not receive, which no failure detector suspects.
class ViewMismatchDetector {
 public:
  /// Records a heartbeat from a member of `view`. Returns the members that this one should now
  /// separate from.
  std::vector<MemberId> note(const OtherView& other, const View& view, MemberId self,
                             TimePoint now);
  /// The member has named this one's view.
  void forget(MemberId member) { sightings_.erase(member); }
  void clear() { sightings_.clear(); }

 private:
  struct Sighting {
    ViewId id;
    TimePoint since;
    int count = 0;
  };

  std::map<MemberId, Sighting> sightings_;
};

}  // namespace covey
