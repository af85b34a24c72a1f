#pragma once

#include <map>
#include <utility>

#include "covey/clock.h"

namespace covey {

/// Decides when leases have expired, without comparing any two machines' clocks: a lease has
/// expired once it has been seen unchanged for its whole length. Each renewal must change its
/// `Version`.
template <typename Name, typename Version>
class ExpiryWatch {
 public:
  /// Starts a look at all the leases. Those that the previous round did not show are forgotten.
  void begin_round(TimePoint now) {
    gap_ = now - std::exchange(now_, now);
    earlier_ = std::exchange(seen_, {});
  }

  /// A gap between rounds of over half the length restarts the wait, since the holder may have been
  /// unable to renew meanwhile.
  bool has_expired(const Name& name, const Version& version, Duration length) {
    const auto earlier = earlier_.find(name);
    const bool unchanged = earlier != earlier_.end() && earlier->second.version == version;
    const TimePoint since = unchanged && gap_ <= length / 2 ? earlier->second.since : now_;
    seen_.insert_or_assign(seen_.end(), name, Sighting{version, since});
    return now_ - since >= length;
  }

  /// Starts every wait afresh.
  void reset() { seen_.clear(); }

 private:
  struct Sighting {
    Version version;
    TimePoint since;
  };

  TimePoint now_{};
  Duration gap_{};
  std::map<Name, Sighting> earlier_;
  std::map<Name, Sighting> seen_;
};

}  // namespace covey
