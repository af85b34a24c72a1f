#include "process/definition.h"

#include <algorithm>

#include "base/hash.h"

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

StepId step_id(std::string_view process, int step) {
  return stable_hash(std::to_string(step), stable_hash("/", stable_hash(process)));
}

std::vector<StepId> runnable_steps(const Catalog& catalog, std::string_view node) {
  std::vector<StepId> result;
  for (const auto& [name, process] : catalog) {
    for (int step = 0; process.has(step); ++step) {
      if (process.can_run(step, node)) result.push_back(step_id(name, step));
    }
  }
  std::ranges::sort(result);
  return result;
}

}  // namespace covey::process
