#include "process/definition.h"

namespace covey::process {

bool ProcessDefinition::can_run(int step) const {
  if (!has(step)) return false;
  const StepDefinition& definition = steps[step];
  return definition.service && (!definition.on_fault || definition.on_fault->service) &&
         definition.allowed_here;
}

void ProcessDefinition::place(StepDefinition& step) const {
  if (step.mandatory_nodes.empty()) step.mandatory_nodes = mandatory_nodes;
  if (step.preferred_nodes.empty()) step.preferred_nodes = preferred_nodes;
  if (!step.mandatory_nodes.empty() && !step.mandatory_nodes.may_overlap(step.preferred_nodes))
    step.preferred_nodes = {};
}

}  // namespace covey::process
