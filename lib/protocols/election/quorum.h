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
  /// Takes it if it is newer, or if there is none yet.
  void adopt(Electorate electorate);
  /// Learns the electorate, and who has ended, from another member.
  void learn(const wire::Electorate& told);
  void tell(wire::Electorate& out, bool with_voters) const;

  /// Notes who departed from the view, and why.
  void install(const View& view);
  void mark_ended(MemberId member);
  bool has_ended(MemberId member) const { return ended_.contains(member); }
  /// The voters that have not ended and that the view lacks.
  std::vector<MemberId> missing(const View& view) const;
  /// Marks those as ended whose address and port a member of the view has taken over.
  void mark_replaced(const View& view);

  /// The latest time that enough members of the view reach, under the given electorate.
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
      last_endpoints_;  ///< Of the voters that this member lost touch with.
};

}  // namespace covey
