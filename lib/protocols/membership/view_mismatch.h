#pragma once

#include <map>
#include <vector>

#include "covey/clock.h"
#include "stack/signals.h"

namespace covey {

/// Members whose heartbeats keep naming another view, though views are being exchanged. It catches
/// those that can speak but not hear, whom no failure detector suspects.
class ViewMismatchDetector {
 public:
  /// Notes a heartbeat from a member of `view`. Returns those whom we should now part from.
  std::vector<MemberId> note(const OtherView& other, const View& view, MemberId self,
                             TimePoint now);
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
