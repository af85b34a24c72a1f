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
  /// The later one replaces the earlier wherever they meet.
  struct Version {
    ViewId view;
    bool settled = false;  ///< After the second step.

    auto operator<=>(const Version&) const = default;
  };

  Electorate() = default;
  /// The members of the view alone.
  Electorate(const View& view, Version version);

  const Version& version() const { return version_; }
  bool empty() const { return voters_.empty(); }
  /// Whether it holds just the members of the view.
  bool matches(const View& view) const;
  /// The first step towards the view.
  Electorate joined_with(const View& view) const;

  /// The latest time that a majority reaches, where `time_of` gives each voter's own.
  TimePoint majority_time(const std::function<TimePoint(MemberId)>& time_of,
                          const std::set<MemberId>& ended) const;
  /// Every voter, in any of the sets.
  std::set<MemberId> voters() const;

  /// Without `with_voters`, only the version.
  void encode(wire::Electorate& out, bool with_voters) const;
  static Electorate decode(const wire::Electorate& in);

 private:
  Version version_;
  std::vector<std::set<MemberId>> voters_;
};

}  // namespace covey
