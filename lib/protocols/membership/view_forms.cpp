#include "protocols/membership/view_forms.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/limits.h"
#include "group/membership.pb.h"
#include "protocols/codec.h"
#include "protocols/control.h"
#include "stack/profile.h"

namespace covey {

void describe_changes(View& view, const IndexedView* previous, const PendingChanges& pending) {
  std::map<MemberId, LeaveReason> reasons;
  for (const auto& [member, reason] : std::exchange(view.departed, {})) reasons[member.id] = reason;
  std::vector<bool> stays(previous != nullptr ? previous->size() : 0);
  for (const Member& member : view.members) {
    const auto position = previous != nullptr ? previous->position(member.id) : std::nullopt;
    if (!position) {
      view.joined.push_back(member.id);
      continue;
    }
    stays[*position] = true;
    if (revision_of(member) != revision_of(previous->members()[*position]))
      view.changed.push_back(member.id);
  }
  for (std::size_t position = 0; position < stays.size(); ++position) {
    if (stays[position]) continue;
    const Member& member = previous->members()[position];
    const auto given = reasons.find(member.id);
    const LeaveReason own = pending.reason_for(member.id, LeaveReason::separated);
    view.departed.push_back({member, given != reasons.end() ? given->second : own});
  }
}

std::size_t count_kept(const IndexedView& previous, const View& next) {
  std::size_t kept = 0;
  for (const Member& member : previous.members()) {
    if (kept < next.members.size() && next.members[kept].id == member.id) ++kept;
  }
  return kept;
}

void encode_difference(const IndexedView& previous, const View& next, wire::ViewDifference& out) {
  const auto added = next.members.begin() + static_cast<std::ptrdiff_t>(count_kept(previous, next));
  View change{next.id, {added, next.members.end()}, {}, next.departed, next.subgroups};
  if (!change.subgroups.empty()) change.subgroups.front().members.clear();
  encode(previous.id(), *out.mutable_base());
  encode(change, *out.mutable_change());
  if (next.candidate != next.coordinator().id)
    out.mutable_change()->set_candidate(on_wire(next.candidate));
  const std::set<MemberId> changed(next.changed.begin(), next.changed.end());
  std::for_each(next.members.begin(), added, [&](const Member& member) {
    if (changed.contains(member.id)) encode(member, *out.add_changed());
  });
}

std::optional<View> apply_difference(const IndexedView& base,
                                     const wire::ViewDifference& difference) {
  auto view = decode_allowing_empty(difference.change());
  if (!view) return {};
  const std::vector<Member> added = std::exchange(view->members, {});
  // A member that is taken back by a merge moves to the end.
  std::set<MemberId> removed;
  for (const Member& member : added) removed.insert(member.id);
  for (const auto& [member, reason] : view->departed) removed.insert(member.id);
  std::set<MemberId> merged;
  for (const Subgroup& subgroup : view->subgroups) {
    merged.insert(subgroup.members.begin(), subgroup.members.end());
  }
  std::map<MemberId, Member> changed;
  for (const wire::Member& encoded : difference.changed()) {
    const auto member = decode(encoded);
    if (!member) return {};
    changed[member->id] = *member;
  }
  view->members.reserve(base.size() + added.size());
  for (const Member& member : base.members()) {
    if (removed.contains(member.id)) continue;
    const auto newer = changed.find(member.id);
    view->members.push_back(newer != changed.end() ? newer->second : member);
    if (view->subgroups.empty() || merged.contains(member.id)) continue;
    view->subgroups.front().members.push_back(member.id);
  }
  view->members.insert(view->members.end(), added.begin(), added.end());
  if (view->members.empty() || view->members.size() > limits::members) return {};
  return view;
}

}  // namespace covey
