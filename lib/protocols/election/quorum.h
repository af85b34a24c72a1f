#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>

#include "protocols/election/electorate.h"

namespace covey {

/// Says how many members of the view are enough for a leader: a fixed number, or else a majority of
/// the electorate that does not count those who have left or died.
class Quorum {
 public:
  using TimeOf = std::function<TimePoint(MemberId)>;

  /// Zero stands for the majority.
  void set_size(std::size_t size) { size_ = size; }
  bool is_fixed() const { return size_ != 0; }

  /// Notes who departed from the view, and why. `told` came with the view, and may be null.
  void install(std::shared_ptr<const IndexedView> view, const wire::Electorate* told);

  const Electorate& electorate() const { return electorate_; }
  /// Adopts the electorate if it is newer than the present one, or if there is none yet.
  void adopt(Electorate electorate);
  /// Learns from another holder of the view what the electorate is, and which voters have left or
  /// died.
  void learn(const wire::Electorate& told);
  /// Leaves out the voters that have ended and that the addressee has named in `known`.
  void tell(wire::Electorate& out, bool with_voters, const std::set<MemberId>& known = {}) const;

  void mark_ended(MemberId member);
  bool has_ended(MemberId member) const { return ended_.contains(member); }
  /// Returns the voters that are missing from the view, and are not known to have left or died.
  std::vector<MemberId> missing() const;
  /// Marks as dead each voter whose address and port now belong to another member of the view.
  void mark_replaced();

  /// Returns the latest time up to which enough members have voted, under the given electorate.
  TimePoint reached_until(const Electorate& electorate, const TimeOf& time_of) const;
  /// Whether enough members pass the test.
  bool reached(const std::function<bool(MemberId)>& test) const;
  /// Whether the view has enough members.
  bool quorate() const { return summary().quorate; }

 private:
  /// What every vote needs, and takes a walk through all voters to work out.
  struct Summary {
    bool quorate = false;
    std::vector<MemberId> ended_voters;
  };

  const Summary& summary() const;

  std::size_t size_ = 0;
  std::shared_ptr<const IndexedView> view_;
  Electorate electorate_;
  std::set<MemberId> ended_;
  std::deque<MemberId> ended_in_order_;
  /// The last known endpoints of the voters that this member has lost touch with.
  std::map<MemberId, Endpoint> last_endpoints_;
  mutable std::optional<Summary> summary_;  ///< Empty after any change.
};

}  // namespace covey
