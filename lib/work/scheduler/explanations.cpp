#include "scheduler/explanations.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "config/text.h"
#include "process/graph.h"

namespace covey::scheduler {
namespace {

constexpr std::size_t most_pin_warnings = 20;

std::string unmatched(const runtime::NodeSet& set, const std::vector<Member>& members) {
  std::vector<runtime::LiveNode> live;
  live.reserve(members.size());
  for (const Member& member : members) live.push_back({member.name, member.load.site});
  return runtime::unmatched_entries(set, live);
}

std::string pin_sentence(const Pin& pin, const std::string& step, const std::string& problem) {
  return fmt::format("step {} of process {} {} run on {}, but {}", step, pin.process,
                     pin.mandatory ? "must" : "should", config::excerpt(pin.nodes.text()), problem);
}

/// Says why a mandatory pin strands the step, or is not kept by all nodes.
std::string step_problem(const Pin& pin, const std::string& step,
                         const std::vector<Member>& members) {
  const StepId id = process::step_id(pin.process, step, std::nullopt);
  bool served = false;
  std::vector<std::string> outsiders;
  for (const Member& member : members) {
    if (!member.can_run(id)) continue;
    served = served || member.in(pin.nodes);
    if (!member.in(pin.nodes)) outsiders.push_back(member.name);
  }
  if (!served) return "no running node there has the step and allows itself to run it";
  if (outsiders.empty()) return {};
  return fmt::format("other settings let {} run it too", config::join(outsiders));
}

/// An instance follows its owner's settings, which need not be this node's.
runtime::NodeSet owners_pin(const std::string& process, const StepDefinition& step,
                            const std::string& owner, const std::vector<Member>& members) {
  const auto member = std::ranges::find_if(members, [&](auto& each) { return each.name == owner; });
  if (member == members.end()) return step.mandatory_nodes;
  for (const Pin& pin : member->pins) {
    if (pin.mandatory && pin.process == process && std::ranges::count(pin.steps, step.name) > 0)
      return pin.nodes;
  }
  return member->can_run(step.id) ? runtime::NodeSet() : step.mandatory_nodes;
}

/// Says what keeps the node from starting work of this queue, or nothing.
std::string hindrance(const Load& load, int queue) {
  const QueueLoad& of_queue = load.queues.of(queue);
  if (of_queue.paused) return fmt::format("queue {} is paused", queue);
  if (of_queue.closed) return fmt::format("queue {} is {}", queue, of_queue.closed->reason);
  if (load.state == NodeState::draining) return "a drain is under way";
  return load.state == NodeState::active ? "" : fmt::format("work is throttled ({})", load.reason);
}

}  // namespace

std::vector<Pin> pins_of(const Catalog& catalog) {
  std::vector<Pin> pins;
  for (const ProcessDefinition& process : catalog | std::views::values) {
    const std::ptrdiff_t first = std::ssize(pins);
    const auto add = [&](const std::string& step, const runtime::NodeSet& nodes, bool mandatory) {
      if (nodes.empty()) return;
      const auto same = std::find_if(pins.begin() + first, pins.end(), [&](const Pin& pin) {
        return pin.nodes == nodes && pin.mandatory == mandatory;
      });
      Pin& pin =
          same != pins.end() ? *same : pins.emplace_back(Pin{process.name, {}, nodes, mandatory});
      if (std::ranges::count(pin.steps, step) == 0) pin.steps.push_back(step);
    };
    for (const StepDefinition& step : process.steps) {
      if (step.is_control) continue;
      add(step.name, step.mandatory_nodes, true);
      add(step.name, step.preferred_nodes, false);
    }
  }
  return pins;
}

std::string pin_problem(const Pin& pin, const std::vector<Member>& members) {
  if (const std::string absent = unmatched(pin.nodes, members); !absent.empty())
    return pin_sentence(pin, pin.steps.front(), absent);
  if (!pin.mandatory) return {};
  for (const std::string& step : pin.steps) {
    if (const std::string problem = step_problem(pin, step, members); !problem.empty())
      return pin_sentence(pin, step, problem);
  }
  return {};
}

std::vector<std::string> pin_warnings(const std::vector<Member>& members) {
  std::vector<std::string> warnings;
  std::multimap<std::string_view, const Pin*> seen;
  std::size_t count = 0;
  for (const Member& member : members) {
    for (const Pin& pin : member.pins) {
      const auto [from, to] = seen.equal_range(pin.process);
      if (std::any_of(from, to, [&](const auto& other) { return *other.second == pin; })) continue;
      seen.emplace(pin.process, &pin);
      const std::string problem = pin_problem(pin, members);
      if (problem.empty() || ++count > most_pin_warnings) continue;
      warnings.push_back(&member == &members.front()
                             ? problem
                             : fmt::format("by the settings of {}, {}", member.name, problem));
    }
  }
  if (count > most_pin_warnings)
    warnings.push_back(fmt::format("{} more pins have such problems", count - most_pin_warnings));
  return warnings;
}

std::string why_waiting(const ProcessDefinition& process, const StepDefinition& step, int queue,
                        const std::string& owner, const std::vector<Member>& members) {
  const Pin pin{process.name, {step.name}, owners_pin(process.name, step, owner, members), true};
  std::map<std::string, std::vector<std::string>> hindered;
  for (const Member& member : members) {
    if (!member.can_run(step.id) || !pin.nodes.allows(member.name, member.load.site)) continue;
    const std::string why = hindrance(member.load, queue);
    if (why.empty()) return {};
    hindered[why].push_back(member.name);
  }
  std::vector<std::string> parts;
  for (auto& [why, names] : hindered) {
    std::ranges::sort(names);
    parts.push_back(fmt::format("on {}, {}", config::join(names), why));
  }
  if (std::string problem = pin.nodes.empty() ? "" : pin_problem(pin, members); !problem.empty())
    parts.push_back(std::move(problem));
  if (parts.empty())
    return fmt::format("no running node can run step {}",
                       step.is_control ? step.title() : step.name);
  return config::join(parts, "; ");
}

std::string own_reason(const store::Instance& row, store::WallTime now) {
  if (row.state == store::State::held) return "it waits for its order key " + row.order_key;
  if (row.state == store::State::limited) {
    return row.limits.starts_with(store::process_limit_prefix)
               ? "its process is paused"
               : "it waits for the limit " + row.limits;
  }
  if (row.state != store::State::sleeping && row.not_before <= now) return {};
  const process::Position position = process::decode_position(row.position);
  const std::string& reason = process::leading_branch(position).wait.reason;
  if (row.not_before >= store::never || reason.starts_with(process::postponement))
    return "it " + reason;
  const std::chrono::sys_seconds time{std::chrono::seconds(row.not_before / 1000)};
  return fmt::format("{} until {:%F %T} UTC",
                     !reason.empty()     ? "it " + reason
                     : row.error.empty() ? "its start waits"
                                         : "its retry waits",
                     fmt::gmtime(time.time_since_epoch().count()));
}

}  // namespace covey::scheduler
