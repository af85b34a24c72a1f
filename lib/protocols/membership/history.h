#pragma once

#include <map>

#include "covey/clock.h"
#include "covey/view.h"

namespace covey {

/// What became of former members, which decides whether and when they may come back.
class MemberHistory {
 public:
  void record(const View& view, TimePoint now);

  /// It was removed from our view, and has not been taken back.
  bool is_out(MemberId member) const;
  /// It has just left or died, so a request that names it is an old one.
  bool has_ended(MemberId member, TimePoint now) const;
  /// It keeps failing, and its pause before the next merge is not over.
  bool must_wait(MemberId member, TimePoint now) const;

 private:
  struct Record {
    bool out = true;
    LeaveReason reason{};
    TimePoint since;   ///< Of its removal, or of its return.
    int failures = 0;  ///< In a row, each soon after it was taken back.
  };

  const Record* removal_of(MemberId member) const;

  std::map<MemberId, Record> records_;
};

}  // namespace covey
