#pragma once

#include <functional>
#include <set>
#include <vector>

#include "covey/clock.h"
#include "covey/view.h"

namespace covey {

namespace wire {
class Electorate;
}

/// The members of which a leader needs a majority: those of the last view that had a leader.
///
/// A leader moves it to a new view in two steps, as Raft changes its voters. First it holds both
/// the old voters and the new, and a majority of each is needed. Once a majority of each has stored
/// that, it holds the new voters alone. So a change that reaches only some members gives no second
/// leader.
class Electorate {
 public:
  /// Wherever two versions of the electorate meet, the later one replaces the earlier.
  struct Version {
    ViewId view;
    /// True once the second step of a change has been taken.
    bool settled = false;

    auto operator<=>(const Version&) const = default;
  };

  Electorate() = default;
  /// Makes an electorate that holds just the members of the view.
  Electorate(const View& view, Version version);

  const Version& version() const { return version_; }
  bool empty() const { return voters_.empty(); }
  /// Whether it holds just the members of the view.
  bool matches(const View& view) const;
  /// Takes the first step of a change, after which both the old voters and the view's members vote.
  Electorate joined_with(const View& view) const;

  /// Returns the latest time up to which a majority has voted. `time_of` gives the time up to which
  /// one voter has.
  TimePoint majority_time(const std::function<TimePoint(MemberId)>& time_of,
                          const std::set<MemberId>& ended) const;
  /// Every voter, in any of the sets.
  std::set<MemberId> voters() const;

  /// Writes only the version unless `with_voters` is set.
  void encode(wire::Electorate& out, bool with_voters) const;
  static Electorate decode(const wire::Electorate& in);

 private:
  Version version_;
  std::vector<std::set<MemberId>> voters_;
};

}  // namespace covey
