#include "protocols/election/quorum.h"

#include <algorithm>
#include <iterator>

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
  summary_.reset();
}

void Quorum::learn(const wire::Electorate& told) {
  if (electorate_.empty() || Electorate::version_of(told) > electorate_.version()) {
    adopt(Electorate::decode(told, *view_));
  }
  for (const auto member : told.ended()) mark_ended(MemberId{member});
}

void Quorum::tell(wire::Electorate& out, bool with_voters, const std::set<MemberId>& known) const {
  electorate_.encode(out, with_voters, *view_);
  for (const MemberId voter : summary().ended_voters) {
    if (!known.contains(voter)) out.add_ended(on_wire(voter));
  }
}

void Quorum::install(std::shared_ptr<const IndexedView> view, const wire::Electorate* told) {
  view_ = std::move(view);
  if (told != nullptr) learn(*told);
  for (const auto& [member, reason] : view_->view().departed) {
    if (reason == LeaveReason::left || reason == LeaveReason::crashed) mark_ended(member.id);
    if (!member.endpoint.empty()) last_endpoints_[member.id] = member.endpoint;
  }
  // A member that was taken for dead may turn out to be alive, since both a proof of death and the
  // application's declaration can be wrong.
  for (const MemberId member : view_->view().joined) ended_.erase(member);
  summary_.reset();
  const std::vector<MemberId> absent = missing();
  std::erase_if(last_endpoints_, [&](const auto& entry) {
    return !std::ranges::binary_search(absent, entry.first);
  });
}

void Quorum::mark_ended(MemberId member) {
  if (!ended_.insert(member).second) return;
  summary_.reset();
  ended_in_order_.push_back(member);
  if (ended_in_order_.size() <= max_ended_members) return;
  ended_.erase(ended_in_order_.front());
  ended_in_order_.pop_front();
}

std::vector<MemberId> Quorum::missing() const {
  std::vector<MemberId> voters = electorate_.absent_from(*view_);
  std::erase_if(voters, [&](MemberId voter) { return has_ended(voter); });
  return voters;
}

void Quorum::mark_replaced() {
  std::set<Endpoint> taken;
  for (const Member& member : view_->members()) taken.insert(member.endpoint);
  for (const auto& [member, endpoint] : last_endpoints_) {
    if (taken.contains(endpoint)) mark_ended(member);
  }
}

TimePoint Quorum::reached_until(const Electorate& electorate, const TimeOf& time_of) const {
  if (view_->voter_ids().empty()) return TimePoint::min();
  if (!is_fixed()) {
    const std::vector<MemberId> absent = electorate.absent_from(*view_);
    const auto of_voter = [&](MemberId voter) {
      return std::ranges::binary_search(absent, voter) ? TimePoint::min() : time_of(voter);
    };
    return electorate.majority_time(of_voter, ended_);
  }
  if (view_->voter_ids().size() < size_) return TimePoint::min();
  std::vector<TimePoint> times;
  std::ranges::transform(view_->voter_ids(), std::back_inserter(times), std::cref(time_of));
  const auto last_needed = times.begin() + static_cast<std::ptrdiff_t>(size_) - 1;
  std::ranges::nth_element(times, last_needed, std::greater{});
  return *last_needed;
}

bool Quorum::reached(const std::function<bool(MemberId)>& test) const {
  const auto time_of = [&](MemberId id) { return test(id) ? TimePoint::max() : TimePoint::min(); };
  return reached_until(electorate_, time_of) == TimePoint::max();
}

const Quorum::Summary& Quorum::summary() const {
  if (summary_) return *summary_;
  Summary made{reached([](MemberId /*member*/) { return true; })};
  std::ranges::copy_if(ended_, std::back_inserter(made.ended_voters),
                       [&](MemberId member) { return electorate_.contains(member); });
  return summary_.emplace(std::move(made));
}

}  // namespace covey
