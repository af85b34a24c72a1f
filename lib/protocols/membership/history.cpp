#include "protocols/membership/history.h"

#include <algorithm>

#include "base/limits.h"

namespace covey {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t max_history_records = 4 * limits::members;
/// A member that stays in the view for this long after its return has its earlier failures
/// forgiven.
constexpr Duration probation = 15s;
constexpr Duration longest_readmission_pause = 30s;
/// How long a member that left or died is refused. That is longer than any packet lives, but not
/// for ever, in case a proof of death was wrong.
constexpr Duration mourning = 30s;

}  // namespace

void MemberHistory::record(const View& view, TimePoint now) {
  for (const MemberId member : view.joined) {
    const auto found = records_.find(member);
    if (found == records_.end()) continue;
    found->second.out = false;
    found->second.since = now;
  }
  for (const auto& [member, reason] : view.departed) {
    Record& record = records_[member.id];
    const bool relapse = !record.out && now - record.since < probation;
    record = {true, reason, now, relapse ? record.failures + 1 : 1};
  }
  while (records_.size() > max_history_records) {
    records_.erase(std::ranges::min_element(records_, {}, [](auto& r) { return r.second.since; }));
  }
}

const MemberHistory::Record* MemberHistory::removal_of(MemberId member) const {
  const auto found = records_.find(member);
  return found != records_.end() && found->second.out ? &found->second : nullptr;
}

bool MemberHistory::is_out(MemberId member) const {
  return removal_of(member) != nullptr;
}

bool MemberHistory::has_ended(MemberId member, TimePoint now) const {
  const Record* record = removal_of(member);
  return record != nullptr && now - record->since < mourning &&
         (record->reason == LeaveReason::left || record->reason == LeaveReason::crashed);
}

bool MemberHistory::must_wait(MemberId member, TimePoint now) const {
  const Record* record = removal_of(member);
  if (record == nullptr || record->failures < 2) return false;
  const Duration pause = 1s * (1 << std::min(record->failures - 2, 8));
  return now - record->since < std::min(pause, longest_readmission_pause);
}

}  // namespace covey
