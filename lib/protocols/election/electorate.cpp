#include "protocols/election/electorate.h"

#include <algorithm>
#include <iterator>

#include "group/membership.pb.h"
#include "protocols/codec.h"
#include "protocols/control.h"

namespace covey {
namespace {

using SortedIds = std::vector<MemberId>;

SortedIds voters_in(const IndexedView& view) {
  return {view.voter_ids().begin(), view.voter_ids().end()};
}

SortedIds without(std::span<const MemberId> ids, std::span<const MemberId> removed) {
  SortedIds rest;
  std::ranges::set_difference(ids, removed, std::back_inserter(rest));
  return rest;
}

SortedIds united(const SortedIds& one, const SortedIds& other) {
  SortedIds all;
  std::ranges::set_union(one, other, std::back_inserter(all));
  return all;
}

SortedIds sorted_from(const google::protobuf::RepeatedField<std::uint64_t>& listed) {
  SortedIds ids;
  for (const auto id : listed) ids.push_back(MemberId{id});
  std::ranges::sort(ids);
  ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
  return ids;
}

}  // namespace

Electorate::Electorate(const IndexedView& view, Version version)
    : version_(version), voters_{voters_in(view)} {}

bool Electorate::matches(const IndexedView& view) const {
  return voters_.size() == 1 && std::ranges::equal(voters_.front(), view.voter_ids());
}

Electorate Electorate::joined_with(const IndexedView& view) const {
  Electorate joint = *this;
  joint.version_ = {view.id(), false};
  const SortedIds added = voters_in(view);
  std::erase(joint.voters_, added);
  joint.voters_.push_back(added);
  return joint;
}

TimePoint Electorate::majority_time(const std::function<TimePoint(MemberId)>& time_of,
                                    const std::set<MemberId>& ended) const {
  TimePoint reached = TimePoint::max();
  const SortedIds excused(ended.begin(), ended.end());
  for (const SortedIds& voters : voters_) {
    std::vector<TimePoint> times;
    std::ranges::transform(without(voters, excused), std::back_inserter(times), std::cref(time_of));
    if (times.empty()) continue;
    const auto last_needed = times.begin() + std::ssize(times) / 2;
    std::ranges::nth_element(times, last_needed, std::greater{});
    reached = std::min(reached, *last_needed);
  }
  return reached;
}

bool Electorate::contains(MemberId member) const {
  return std::ranges::any_of(
      voters_, [&](const SortedIds& voters) { return std::ranges::binary_search(voters, member); });
}

std::vector<MemberId> Electorate::absent_from(const IndexedView& view) const {
  SortedIds absent;
  for (const SortedIds& voters : voters_)
    absent = united(absent, without(voters, view.sorted_ids()));
  return absent;
}

void Electorate::encode(wire::Electorate& out, bool with_voters, const IndexedView& view) const {
  covey::encode(version_.view, *out.mutable_view());
  out.set_settled(version_.settled);
  if (!with_voters) return;
  for (const SortedIds& voters : voters_) {
    wire::Electorate::Voters& added = *out.add_voters();
    added.set_with_view(view.large() && 2 * voters.size() > view.size());
    const auto implied = added.with_view() ? view.sorted_ids() : std::span<const MemberId>();
    for (const MemberId voter : without(voters, implied)) added.add_members(on_wire(voter));
    for (const MemberId member : without(implied, voters)) added.add_except(on_wire(member));
  }
}

Electorate Electorate::decode(const wire::Electorate& in, const IndexedView& view) {
  Electorate electorate;
  electorate.version_ = version_of(in);
  for (const wire::Electorate::Voters& voters : in.voters()) {
    const SortedIds implied =
        voters.with_view() ? without(view.sorted_ids(), sorted_from(voters.except())) : SortedIds();
    electorate.voters_.push_back(united(implied, sorted_from(voters.members())));
  }
  return electorate;
}

Electorate::Version Electorate::version_of(const wire::Electorate& in) {
  return {covey::decode(in.view()).value_or(ViewId{}), in.settled()};
}

}  // namespace covey
