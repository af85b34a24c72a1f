#pragma once

#include <map>

#include "covey/clock.h"
#include "covey/view.h"

namespace covey {

/// What became of former members, which decides whether and when they may come back.
class MemberHistory {
 public:
  void record(const View& view, TimePoint now);

  /// Whether the member was removed from the view, and has not been taken back.
  bool is_out(MemberId member) const;
  /// Whether the member has just left or died, in which case a request that names it is an old one.
  bool has_ended(MemberId member, TimePoint now) const;
  /// Whether the member keeps failing, and must still wait before it is merged back.
  bool must_wait(MemberId member, TimePoint now) const;

 private:
  struct Record {
    bool out = true;
    LeaveReason reason{};
    /// When the member was removed, or when it returned.
    TimePoint since;
    /// How many times in a row the member failed soon after it was taken back.
    int failures = 0;
  };

  const Record* removal_of(MemberId member) const;

  std::map<MemberId, Record> records_;
};

}  // namespace covey
