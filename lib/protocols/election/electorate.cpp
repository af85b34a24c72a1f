#include "protocols/election/electorate.h"

#include <algorithm>

#include "group/membership.pb.h"
#include "protocols/codec.h"
#include "protocols/control.h"

namespace covey {
namespace {

std::set<MemberId> ids_in(const View& view) {
  std::set<MemberId> ids;
  for (const Member& member : view.members) ids.insert(member.id);
  return ids;
}

}  // namespace

Electorate::Electorate(const View& view, Version version)
    : version_(version), voters_{ids_in(view)} {}

bool Electorate::matches(const View& view) const {
  return voters_.size() == 1 && voters_.front() == ids_in(view);
}

Electorate Electorate::joined_with(const View& view) const {
  Electorate joint = *this;
  joint.version_ = {view.id, false};
  const std::set<MemberId> added = ids_in(view);
  std::erase(joint.voters_, added);
  joint.voters_.push_back(added);
  return joint;
}

TimePoint Electorate::majority_time(const std::function<TimePoint(MemberId)>& time_of,
                                    const std::set<MemberId>& ended) const {
  TimePoint reached = TimePoint::max();
  for (const std::set<MemberId>& voters : voters_) {
    std::vector<TimePoint> times;
    for (const MemberId voter : voters) {
      if (!ended.contains(voter)) times.push_back(time_of(voter));
    }
    if (times.empty()) continue;
    const auto last_needed = times.begin() + std::ssize(times) / 2;
    std::ranges::nth_element(times, last_needed, std::greater{});
    reached = std::min(reached, *last_needed);
  }
  return reached;
}

std::set<MemberId> Electorate::voters() const {
  std::set<MemberId> all;
  for (const std::set<MemberId>& voters : voters_) all.insert(voters.begin(), voters.end());
  return all;
}

void Electorate::encode(wire::Electorate& out, bool with_voters) const {
  covey::encode(version_.view, *out.mutable_view());
  out.set_settled(version_.settled);
  if (!with_voters) return;
  for (const std::set<MemberId>& voters : voters_) {
    wire::Electorate::Voters& added = *out.add_voters();
    for (const MemberId voter : voters) added.add_members(on_wire(voter));
  }
}

Electorate Electorate::decode(const wire::Electorate& in) {
  Electorate electorate;
  electorate.version_ = {covey::decode(in.view()).value_or(ViewId{}), in.settled()};
  for (const wire::Electorate::Voters& voters : in.voters()) {
    std::set<MemberId>& added = electorate.voters_.emplace_back();
    for (const auto voter : voters.members()) added.insert(MemberId{voter});
  }
  return electorate;
}

}  // namespace covey
