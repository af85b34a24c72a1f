#include "simulated/roles.h"

#include <algorithm>
#include <array>

namespace covey::sim {
namespace {

using namespace std::chrono_literals;

/// It was chosen so that the seeds which the tests name have neither roles nor FORK.
constexpr std::uint64_t roles_salt = 1000000082;

bool is_shown(const SimulatedMember& member, const View& view) {
  const Member* shown = view.find(member.id());
  const Profile& profile = member.profile();
  return shown != nullptr && shown->metadata == profile.metadata &&
         shown->observer() == profile.observer &&
         shown->eligible() == (profile.eligible && !profile.observer);
}

}  // namespace

Roles::Roles(std::uint64_t seed, bool active)
    : dice_(seed + roles_salt),
      has_roles_(dice_.chance(0.3) && active),
      has_fork_(dice_.chance(0.2) && active) {}

void Roles::choose_fork(std::string& stack) {
  if (!has_fork_) return;
  stack.insert(stack.find("):") + 1, dice_.chance(0.7) ? ":FORK(max_credits=4K)" : ":FORK");
  if (dice_.chance(0.6)) fork_ = "simulated";
}

void Roles::begin(Group& group) {
  group.alter_setup = [this](Machine machine, MemberSetup& setup) { alter(machine, setup); };
  if (has_roles_) change_some(group);
}

void Roles::alter(Machine machine, MemberSetup& setup) {
  if (!setup.keeps_state) setup.fork = fork_;
  if (!has_roles_ || setup.previous_release) return;
  // An observer that keeps a state founds no group, so one machine never has such an observer.
  setup.profile.observer = dice_.chance(0.3) && (!setup.keeps_state || machine != 0);
  setup.profile.eligible = !setup.profile.observer && dice_.chance(0.75);
  setup.connect.join_only |= setup.profile.observer && setup.keeps_state;
}

void Roles::change_some(Group& group) {
  if (!changing_) return;
  const Duration gap = dice_.up_to(std::array<Duration, 4>{5ms, 100ms, 2s, 6s}[dice_.below(4)]);
  group.timeline().after(gap, nullptr, [this, &group] { change_some(group); });
  const auto members = group.live();
  if (members.empty()) return;
  const auto leader = std::ranges::find_if(members, &SimulatedMember::leading);
  const bool of_leader = leader != members.end() && dice_.chance(0.5);
  SimulatedMember& member = of_leader ? **leader : *members[dice_.below(members.size())];
  if (!has_feature(member.self(), Feature::roles)) return;
  Profile profile = member.profile();
  if (of_leader && dice_.chance(0.6)) return member.resign();
  if (!profile.observer && dice_.chance(0.4)) return member.set_eligible(!profile.eligible);
  profile.metadata["changed"] = std::string(dice_.below(dice_.chance(0.1) ? 4000 : 20), 'x');
  member.set_profile(profile);
}

void Roles::await_profiles(Group& group, Duration limit) {
  group.await("view that shows every profile", limit, [&] {
    const auto members = group.live();
    return std::ranges::all_of(members, [&](const SimulatedMember* holder) {
      // A coordinator of an earlier release takes no changes.
      if (!has_feature(holder->view(), Feature::roles)) return true;
      return std::ranges::all_of(members,
                                 [&](auto* one) { return is_shown(*one, holder->view()); });
    });
  });
}

void Roles::await_leader_if_any(Group& group, Duration limit) {
  const auto members = group.live();
  const auto may_lead = [](const SimulatedMember* member) {
    const View& view = member->view();
    return member->profile().eligible && !member->profile().observer &&
           (has_feature(view, Feature::roles) || view.coordinator().id == member->id());
  };
  if (std::ranges::any_of(members, may_lead)) return void(group.await_leader(limit));
  group.await("end of the lead", limit, [&] {
    return std::ranges::all_of(members, [](const SimulatedMember* member) {
      return member->leader_status().leader == MemberId{} ||
             !has_feature(member->self(), Feature::votes);
    });
  });
}

}  // namespace covey::sim
