#pragma once

#include <functional>
#include <set>
#include <vector>

#include "covey/clock.h"
#include "stack/indexed_view.h"

namespace covey {

namespace wire {
class Electorate;
}

/// The members of which a leader needs a majority: those of the last view that had a leader,
/// without its observers.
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
  /// Makes an electorate that holds just the voters of the view.
  Electorate(const IndexedView& view, Version version);

  const Version& version() const { return version_; }
  bool empty() const { return voters_.empty(); }
  /// Whether it holds just the voters of the view.
  bool matches(const IndexedView& view) const;
  /// Takes the first step of a change, after which both the old voters and the view's members vote.
  Electorate joined_with(const IndexedView& view) const;

  /// Returns the latest time up to which a majority has voted. `time_of` gives the time up to which
  /// one voter has.
  TimePoint majority_time(const std::function<TimePoint(MemberId)>& time_of,
                          const std::set<MemberId>& ended) const;
  bool contains(MemberId member) const;
  /// The voters that the view lacks, in rising order.
  std::vector<MemberId> absent_from(const IndexedView& view) const;

  /// Writes only the version unless `with_voters` is set. The reader must hold the same `view`,
  /// because for a large one only the differences from its members are written.
  void encode(wire::Electorate& out, bool with_voters, const IndexedView& view) const;
  static Electorate decode(const wire::Electorate& in, const IndexedView& view);
  static Version version_of(const wire::Electorate& in);

 private:
  Version version_;
  std::vector<std::vector<MemberId>> voters_;  ///< Each set is in rising order.
};

}  // namespace covey
