#include "process/definition.h"

#include <fmt/core.h>

#include "process/flow.h"
#include "process/services/types.h"

namespace covey::process {

bool ProcessDefinition::can_run(int step) const {
  if (!has(step)) return false;
  const StepDefinition& definition = steps[step];
  return definition.is_available() && (!definition.on_fault || definition.on_fault->service) &&
         definition.allowed_here;
}

void ProcessDefinition::place(StepDefinition& step) const {
  if (step.mandatory_nodes.empty()) step.mandatory_nodes = mandatory_nodes;
  if (step.preferred_nodes.empty()) step.preferred_nodes = preferred_nodes;
  if (!step.mandatory_nodes.empty() && !step.mandatory_nodes.may_overlap(step.preferred_nodes))
    step.preferred_nodes = {};
}

std::string ProcessDefinition::describe(int step) const {
  if (!flow) return "step " + steps.at(step).name;
  return fmt::format("{}, at line {} of {}", steps.at(step).title(), flow->activity(step).line(),
                     name);
}

StepDefinition Catalog::participant(const std::string& name) const {
  if (name.empty()) return {.is_control = true};
  for (const auto* known : {&participants, &steps}) {
    if (const auto found = known->find(name); found != known->end()) return found->second;
  }
  const ServiceType* const type = standard_type(name);
  return {.name = name,
          .in_process = type == nullptr || type->is_quick,
          .built_in = type,
          .environment = {secrets}};
}

void Catalog::set_flow(ProcessDefinition& process, std::shared_ptr<const Flow> flow) const {
  process.steps.clear();
  for (int node = 0; node < flow->graph().nodes_size(); ++node) {
    StepDefinition& step =
        process.steps.emplace_back(participant(flow->graph().nodes(node).step()));
    step.label = flow->activity(node).label();
    step.on_fault = nullptr;
    process.place(step);
  }
  process.flow = std::move(flow);
}

}  // namespace covey::process
