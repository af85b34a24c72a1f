#include "process/definition.h"

namespace covey::process {

bool ProcessDefinition::can_run(int step, std::string_view node) const {
  if (!has(step)) return false;
  const StepDefinition& definition = steps[step];
  return definition.service && (!definition.on_fault || definition.on_fault->service) &&
         (definition.mandatory_node.empty() || definition.mandatory_node == node);
}

bool ProcessDefinition::stays(int step, std::string_view node) const {
  return can_run(step, node) &&
         (steps[step].preferred_node.empty() || steps[step].preferred_node == node);
}

void ProcessDefinition::place(StepDefinition& step) const {
  if (step.mandatory_node.empty()) step.mandatory_node = mandatory_node;
  if (step.preferred_node.empty()) step.preferred_node = preferred_node;
  if (!step.mandatory_node.empty()) step.preferred_node.clear();
}

}  // namespace covey::process
