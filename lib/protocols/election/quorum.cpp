#include "protocols/election/quorum.h"

#include <algorithm>

#include "base/limits.h"
#include "group/membership.pb.h"
#include "protocols/control.h"

namespace covey {
namespace {

constexpr std::size_t max_ended_members = 4 * limits::members;

}  // namespace

void Quorum::adopt(Electorate electorate) {
  if (electorate.empty()) return;
  if (!electorate_.empty() && electorate.version() <= electorate_.version()) return;
  electorate_ = std::move(electorate);
}

void Quorum::learn(const wire::Electorate& told) {
  adopt(Electorate::decode(told));
  for (const auto member : told.ended()) mark_ended(MemberId{member});
}

void Quorum::tell(wire::Electorate& out, bool with_voters) const {
  electorate_.encode(out, with_voters);
  if (ended_.empty()) return;
  for (const MemberId voter : electorate_.voters()) {
    if (has_ended(voter)) out.add_ended(on_wire(voter));
  }
}

void Quorum::install(const View& view) {
  for (const auto& [member, reason] : view.departed) {
    if (reason == LeaveReason::left || reason == LeaveReason::crashed) mark_ended(member.id);
    if (!member.endpoint.empty()) last_endpoints_[member.id] = member.endpoint;
  }
  // A member that was taken for dead may turn out to be alive, since both a proof of death and the
  // application's declaration can be wrong.
  for (const MemberId member : view.joined) ended_.erase(member);
  const std::vector<MemberId> absent = missing(view);
  std::erase_if(last_endpoints_, [&](const auto& entry) {
    return !std::ranges::binary_search(absent, entry.first);
  });
}

void Quorum::mark_ended(MemberId member) {
  if (!ended_.insert(member).second) return;
  ended_in_order_.push_back(member);
  if (ended_in_order_.size() <= max_ended_members) return;
  ended_.erase(ended_in_order_.front());
  ended_in_order_.pop_front();
}

std::vector<MemberId> Quorum::missing(const View& view) const {
  std::set<MemberId> voters = electorate_.voters();
  for (const Member& member : view.members) voters.erase(member.id);
  std::erase_if(voters, [&](MemberId voter) { return has_ended(voter); });
  return {voters.begin(), voters.end()};
}

void Quorum::mark_replaced(const View& view) {
  for (const auto& [member, endpoint] : last_endpoints_) {
    if (std::ranges::count(view.members, endpoint, &Member::endpoint) > 0) mark_ended(member);
  }
}

TimePoint Quorum::reached_until(const Electorate& electorate, const View& view,
                                const TimeOf& time_of) const {
  std::map<MemberId, TimePoint> times;
  for (const Member& member : view.members) times[member.id] = time_of(member.id);
  if (!is_fixed()) {
    const auto of_voter = [&](MemberId voter) {
      const auto found = times.find(voter);
      return found != times.end() ? found->second : TimePoint::min();
    };
    return electorate.majority_time(of_voter, ended_);
  }
  if (times.size() < size_) return TimePoint::min();
  std::multiset<TimePoint, std::greater<>> latest_first;
  for (const auto& [member, time] : times) latest_first.insert(time);
  return *std::next(latest_first.begin(), static_cast<std::ptrdiff_t>(size_) - 1);
}

bool Quorum::reached(const View& view, const std::function<bool(MemberId)>& test) const {
  const auto time_of = [&](MemberId id) { return test(id) ? TimePoint::max() : TimePoint::min(); };
  return reached_until(electorate_, view, time_of) == TimePoint::max();
}

}  // namespace covey
