#include "simulated/changes.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace covey::sim {
namespace {

constexpr std::string_view with_sequencer = ":SEQUENCER";

/// A layer as the group has it in a rollout, and as members one stage behind or ahead have it.
struct RolloutStage {
  std::string_view own;
  std::string_view behind;
  std::string_view ahead;
};

constexpr std::array<RolloutStage, 3> rollout_stages{{
    {":COMPRESS(compression_level=0)", "", ":COMPRESS(min_size=50)"},
    {":AUTH(auth_value=a-simulated-secret-of-32-bytes-or-more;rollout=accept)", "",
     ":AUTH(auth_value=a-simulated-secret-of-32-bytes-or-more;rollout=send)"},
    {":ENCRYPT(secret=a-simulated-secret-of-32-bytes-or-more;rollout=send)",
     ":ENCRYPT(secret=a-simulated-secret-of-32-bytes-or-more;rollout=accept)",
     ":ENCRYPT(secret=a-simulated-secret-of-32-bytes-or-more)"},
}};

void limit_members(std::string& stack, std::size_t most) {
  if (stack.find(":GMS(") == std::string::npos) stack += ":GMS()";
  stack.insert(stack.find(":GMS(") + 5, fmt::format("max_members={};", most));
}

}  // namespace

Changes::Kind Changes::choose(Timeline& dice, std::size_t members, std::string& stack) {
  using enum Kind;
  constexpr std::array kinds{
      none,         none,         none,    empty_starts,     empty_starts,     empty_starts,
      empty_starts, other_stacks, rollout, previous_release, previous_release, full_group};
  const Kind kind = kinds[dice.below(kinds.size())];
  if (kind == empty_starts) stack += ":STATE_TRANSFER";
  if (kind == rollout) stack += rollout_stages[dice.below(rollout_stages.size())].own;
  if (kind == full_group) limit_members(stack, members);
  if (kind == empty_starts || dice.chance(0.3)) stack += with_sequencer;
  return kind;
}

const char* Changes::describe(Kind kind) {
  constexpr std::array names{
      "no change", "members that start empty",        "members with other stacks",
      "a rollout", "members of the previous release", "a full group"};
  return names[static_cast<std::size_t>(kind)];
}

Changes::Changes(Group& group, Kind kind, const std::string& stack) : group_(group), kind_(kind) {
  if (kind == Kind::empty_starts) {
    group.setup().keeps_state = true;
    variants_.push_back(group.setup());
    variants_.back().connect.join_only = true;
  } else if (kind == Kind::other_stacks) {
    const std::string toggled = stack.ends_with(with_sequencer)
                                    ? stack.substr(0, stack.size() - with_sequencer.size())
                                    : stack + std::string(with_sequencer);
    variants_ = {with_stack(stack + ":COMPRESS", 1), with_stack(stack + ":STATE_TRANSFER", 2),
                 with_stack(toggled, 3)};
    if (const std::size_t at = stack.find(":FLUSH"); at != std::string::npos)
      variants_.push_back(with_stack(std::string(stack).insert(at + 6, "(bypass=true)"), 4));
  } else if (kind == Kind::rollout) {
    const RolloutStage& stage = *std::ranges::find_if(rollout_stages, [&](const RolloutStage& one) {
      return stack.find(one.own) != std::string::npos;
    });
    std::string other = stack;
    other.replace(other.find(stage.own), stage.own.size(),
                  group.timeline().chance(0.5) ? stage.ahead : stage.behind);
    variants_ = {with_stack(other, 0)};
  } else if (kind == Kind::previous_release) {
    variants_.push_back(group.setup());
    variants_.back().previous_release = true;
  }
}

MemberSetup Changes::with_stack(const std::string& stack, int stack_kind) const {
  return {.stack = resolve_stack(stack, group_.setup().stack.registry), .stack_kind = stack_kind};
}

void Changes::start_founder(Machine machine) {
  const bool mixed = kind_ == Kind::rollout || kind_ == Kind::previous_release;
  mixed ? start_newcomer(machine) : void(group_.start(machine));
}

void Changes::start_newcomer(Machine machine) {
  Timeline& dice = group_.timeline();
  const bool differs = !variants_.empty() && dice.chance(0.5);
  SimulatedMember& member =
      group_.start(machine, differs ? variants_[dice.below(variants_.size())] : group_.setup());
  if (kind_ == Kind::empty_starts && dice.chance(0.2)) member.fail_to_take_state(1);
}

void Changes::check_failures() const {
  for (const SimulatedMember& member : group_.members()) {
    const auto& failure = member.failure();
    if (!failure || (kind_ == Kind::other_stacks && failure->misconfigured())) continue;
    if (kind_ == Kind::empty_starts && failure->kind == Fatal::Kind::state_lost) continue;
    if (kind_ == Kind::full_group && failure->reason.starts_with("the group is full")) continue;
    if (kind_ == Kind::previous_release && failure->kind == Fatal::Kind::no_observers) continue;
    if (member.profile().observer && failure->reason.ends_with("slow_observer_timeout")) continue;
    throw Failure(fmt::format("{} failed: {}", member.self().name, failure->reason));
  }
  // A joiner, or one alone, may be refused by a member that leaves before the refusal is read.
  const auto refused = std::ranges::count_if(group_.members(), [](const auto& member) {
    return member.failure() && !member.views().empty();
  });
  if (kind_ == Kind::other_stacks && refused > 1 && group_.live().empty()) {
    throw Failure("the members all refused each other");
  }
}

}  // namespace covey::sim
