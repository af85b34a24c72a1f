#pragma once

#include <deque>
#include <functional>
#include <map>
#include <set>

#include "protocols/election/electorate.h"

namespace covey {

/// Says how many members are enough for a leader: a fixed number, or else a majority of the
/// electorate that does not count those who have left or died.
class Quorum {
 public:
  using TimeOf = std::function<TimePoint(MemberId)>;

  /// Zero stands for the majority.
  void set_size(std::size_t size) { size_ = size; }
  bool is_fixed() const { return size_ != 0; }

  const Electorate& electorate() const { return electorate_; }
  /// Adopts the electorate if it is newer than the present one, or if there is none yet.
  void adopt(Electorate electorate);
  /// Learns from another member what the electorate is, and which voters have left or died.
  void learn(const wire::Electorate& told);
  void tell(wire::Electorate& out, bool with_voters) const;

  /// Notes who departed from the view, and why.
  void install(const View& view);
  void mark_ended(MemberId member);
  bool has_ended(MemberId member) const { return ended_.contains(member); }
  /// Returns the voters that are missing from the view, and are not known to have left or died.
  std::vector<MemberId> missing(const View& view) const;
  /// Marks as dead each voter whose address and port now belong to another member of the view.
  void mark_replaced(const View& view);

  /// Returns the latest time up to which enough members of the view have voted, under the given
  /// electorate.
  TimePoint reached_until(const Electorate& electorate, const View& view,
                          const TimeOf& time_of) const;
  /// Whether enough members of the view pass the test.
  bool reached(const View& view, const std::function<bool(MemberId)>& test) const;

 private:
  std::size_t size_ = 0;
  Electorate electorate_;
  std::set<MemberId> ended_;
  std::deque<MemberId> ended_in_order_;
  std::map<MemberId, Endpoint>
      /// The last known endpoints of the voters that this member has lost touch with.
      last_endpoints_;
};

}  // namespace covey
