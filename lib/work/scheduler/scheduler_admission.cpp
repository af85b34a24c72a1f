// This file answers a submitter: which version to take, whether there is room, and what to expect.
#include <algorithm>

#include "config/text.h"
#include "scheduler/explanations.h"
#include "scheduler/scheduler.h"

namespace covey::scheduler {

int Scheduler::reserve(const PerQueue<std::int64_t>& counts) {
  for (int queue = 1; queue <= queue_count; ++queue) {
    const std::int64_t used = depth(queue) + reserved_.of(queue);
    const bool fits = used == 0 || used + counts.of(queue) <= settings_.queues.of(queue).depth;
    if (counts.of(queue) > 0 && !fits) return queue;
  }
  std::ranges::transform(reserved_, counts, reserved_.begin(), std::plus());
  return 0;
}

void Scheduler::unreserve(const PerQueue<std::int64_t>& counts) {
  std::ranges::transform(reserved_, counts, reserved_.begin(), std::minus());
}

std::optional<Unserved> Scheduler::unserved(const ProcessDefinition& process) const {
  for (int index = 0; process.has(index); ++index) {
    const StepDefinition& step = process.steps[index];
    if (process.can_run(index) || step.is_control || !step.allowed_here || peers_.anyone_can(step))
      continue;
    const StepDefinition& lacking = step.service && step.on_fault ? *step.on_fault : step;
    // A handler restarts now and then, which is no reason to turn work away.
    if (runtime::is_handler_url(lacking.program)) continue;
    const auto& missing = obstacles_.missing_programs();
    return Unserved{process.version, lacking.name,
                    missing.contains(lacking.program) ? missing.at(lacking.program) : ""};
  }
  return std::nullopt;
}

VersionChoice Scheduler::choose_version(const std::string& process, store::VersionId own,
                                        const std::optional<store::Version>& newer) {
  if (newer) definitions_.learn(*newer);
  VersionChoice choice;
  // A mistake in another node's settings must not make this one refuse work.
  for (const store::VersionId id : {newer ? newer->id : 0, own}) {
    if (id == 0) continue;
    choice.version = definitions_.versions.find(process, id);
    std::optional<Unserved> step = choice.version ? unserved(*choice.version) : std::nullopt;
    if (!step) break;
    choice.unserved.push_back(std::move(*step));
  }
  return choice;
}

std::string Scheduler::submission_warning(const ProcessDefinition& process) {
  constexpr std::size_t most_problems = 3;
  // If this node cannot start the instance, its first step depends on the peers' queues.
  const bool needs_peer =
      process.has(0) && (settings_.queues.of(process.queue).closed || !process.can_run(0));
  if (!needs_peer && std::ranges::count(pins_, process.name, &Pin::process) == 0) return {};
  const Load own = load();
  const std::vector<Member> all = members(own);
  const std::string why = needs_peer ? scheduler::why_waiting(process, process.steps.front(),
                                                              process.queue, settings_.node, all)
                                     : "";
  std::vector<std::string> problems;
  if (!why.empty()) problems.push_back(why);
  for (const Pin& pin : pins_) {
    if (pin.process != process.name || problems.size() == most_problems) continue;
    std::string problem = pin_problem(pin, all);
    if (!problem.empty() && why.find(problem) == why.npos) problems.push_back(std::move(problem));
  }
  return config::join(problems, "; ");
}

}  // namespace covey::scheduler
