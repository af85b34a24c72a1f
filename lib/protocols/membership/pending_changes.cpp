#include "protocols/membership/pending_changes.h"

#include <algorithm>
#include <set>

#include "base/limits.h"
#include "protocols/election/candidate.h"
#include "stack/profile.h"

namespace covey {
namespace {

bool is_final(LeaveReason reason) {
  return reason == LeaveReason::left || reason == LeaveReason::crashed;
}

Subgroup as_subgroup(const View& view) {
  Subgroup subgroup{view.id};
  for (const Member& member : view.members) subgroup.members.push_back(member.id);
  return subgroup;
}

}  // namespace

void PendingChanges::mark_gone(MemberId member, LeaveReason reason) {
  LeaveReason& mark = gone_.try_emplace(member, reason).first->second;
  if (!is_final(mark) || reason == LeaveReason::left) mark = reason;
}

void PendingChanges::mark_heard(MemberId member) {
  if (reason_for(member, LeaveReason::left) == LeaveReason::unreachable) gone_.erase(member);
}

bool PendingChanges::has_unreachable() const {
  return std::ranges::any_of(gone_,
                             [](auto& mark) { return mark.second == LeaveReason::unreachable; });
}

bool PendingChanges::has_joiner(MemberId member) const {
  return std::ranges::find(joiners_, member, &Member::id) != joiners_.end();
}

void PendingChanges::add_joiner(Member member) {
  if (joiners_.size() < limits::members) joiners_.push_back(std::move(member));
}

void PendingChanges::add_subgroup(View subgroup) {
  std::size_t waiting = subgroup.members.size();
  for (const auto& [coordinator, other] : subgroups_) waiting += other.members.size();
  const MemberId coordinator = subgroup.coordinator().id;
  if (waiting <= limits::members) subgroups_[coordinator] = std::move(subgroup);
}

void PendingChanges::add_profile(Member member) {
  Member& held = profiles_[member.id];
  if (revision_of(member) > revision_of(held)) held = std::move(member);
}

/// A member that both groups of a merge list may have changed its profile in the other one.
void PendingChanges::take_newest_profiles(View& next) const {
  std::multimap<MemberId, const Member*> records;
  for (const auto& [id, member] : profiles_) records.emplace(id, &member);
  for (const auto& [coordinator, subgroup] : subgroups_) {
    for (const Member& member : subgroup.members) records.emplace(member.id, &member);
  }
  for (Member& member : next.members) {
    for (auto [record, end] = records.equal_range(member.id); record != end; ++record) {
      if (revision_of(*record->second) > revision_of(member)) member = *record->second;
    }
  }
}

LeaveReason PendingChanges::reason_for(MemberId member, LeaveReason otherwise) const {
  const auto found = gone_.find(member);
  return found != gone_.end() ? found->second : otherwise;
}

const Member* PendingChanges::acting_coordinator(const View& view) const {
  for (const Member& member : view.members) {
    if (!gone_.contains(member.id)) return &member;
  }
  return nullptr;
}

View PendingChanges::survivors(const View& view) const {
  View left{view.id};
  for (const Member& member : view.members) {
    if (!gone_.contains(member.id)) left.members.push_back(member);
  }
  return left;
}

std::vector<const Member*> PendingChanges::expected_members(const View& view) const {
  std::vector<const Member*> members;
  for (const Member& member : view.members) {
    if (!is_gone(member.id)) members.push_back(&member);
  }
  for (const Member& joiner : joiners_) members.push_back(&joiner);
  for (const auto& [coordinator, subgroup] : subgroups_) {
    for (const Member& member : subgroup.members) members.push_back(&member);
  }
  return members;
}

View PendingChanges::next_view(const View& view, std::uint64_t highest_number,
                               std::size_t most) const {
  View next = survivors(view);
  if (!subgroups_.empty()) next.subgroups.push_back(as_subgroup(next));
  std::set<MemberId> included;
  for (const Member& member : next.members) included.insert(member.id);
  const auto include = [&](const Member& member) {
    const bool ended = is_final(reason_for(member.id, LeaveReason::separated));
    if (!ended && included.insert(member.id).second) next.members.push_back(member);
  };

  for (const auto& [coordinator, subgroup] : subgroups_) {
    const auto is_new = [&](const Member& member) { return !included.contains(member.id); };
    const std::size_t newcomers = std::ranges::count_if(subgroup.members, is_new);
    if (newcomers > 0 && next.members.size() + newcomers > most) continue;
    highest_number = std::max(highest_number, subgroup.id.number);
    // If both groups list a member, its place is with the other group, where it has been meanwhile.
    const Subgroup& added = next.subgroups.emplace_back(as_subgroup(subgroup));
    const std::set<MemberId> moved(added.members.begin(), added.members.end());
    std::erase_if(next.subgroups.front().members, [&](MemberId id) { return moved.contains(id); });
    std::ranges::for_each(subgroup.members, include);
  }
  if (next.subgroups.size() == 1) next.subgroups.clear();
  for (const Member& joiner : joiners_) {
    if (next.members.size() < most) include(joiner);
  }
  for (const auto& [member, reason] : gone_) {
    if (!included.contains(member)) next.departed.push_back({{.id = member}, reason});
  }
  next.id = {std::max(view.id.number, highest_number) + 1, next.coordinator().id};
  take_newest_profiles(next);
  next.candidate =
      choose_candidate(next, is_gone(view.candidate) ? nullptr : view.find(view.candidate));
  return next;
}

void PendingChanges::settle(const IndexedView& view) {
  joiners_.clear();
  subgroups_.clear();
  profiles_.clear();
  std::erase_if(gone_, [&](const auto& mark) {
    return mark.second == LeaveReason::separated || !view.contains(mark.first);
  });
}

}  // namespace covey
