#include "simulated/lead_promises.h"

#include <fmt/core.h>

#include <algorithm>

namespace covey::sim {

void LeadPromises::set_owed(bool owed) {
  owed_ = owed;
  if (!owed) guaranteed_.clear();
}

std::string LeadPromises::on_lead(const Member& member, TimePoint until, TimePoint now) {
  leads_[member.id] = {member.name, until};
  std::erase_if(leads_, [&](const auto& entry) { return entry.second.until <= now; });
  if (!owed_ || leads_.size() < 2) return {};
  return fmt::format("{} and {} lead at once", leads_.begin()->second.name,
                     leads_.rbegin()->second.name);
}

void LeadPromises::on_applied(MemberId member, const Write& write, const View* sender_view) {
  std::set<MemberId>& appliers = appliers_[write];
  appliers.insert(member);
  const auto applied = [&](const Member& other) { return appliers.contains(other.id); };
  if (sender_view == nullptr || !std::ranges::all_of(sender_view->members, applied)) return;
  acknowledged_.insert(write);
  if (owed_) guaranteed_.insert(write);
}

std::string LeadPromises::on_replaced(const Member& member, const WriteLog& before,
                                      const WriteLog& after) const {
  const auto matters = [&](const Write& write) { return acknowledged_.contains(write); };
  if (!after.writes.empty() || after.founder == before.founder ||
      std::ranges::none_of(before.writes, matters)) {
    return {};
  }
  return fmt::format("the state of {} gave way to an empty one", member.name);
}

std::string LeadPromises::check_final(const WriteLog& state) const {
  const std::set<Write> kept(state.writes.begin(), state.writes.end());
  if (kept.size() != state.writes.size()) return "the state holds a write twice";
  return std::ranges::includes(kept, guaranteed_) ? "" : "an acknowledged write was dropped";
}

}  // namespace covey::sim
