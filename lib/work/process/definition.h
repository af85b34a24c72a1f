#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "covey/step.h"
#include "store/instance.h"

namespace covey::process {

struct StepDefinition {
  std::string name;
  Service service;         ///< Empty if this node lacks it.
  bool in_process = true;  ///< False for a command.
  Duration timeout{};      ///< Zero for none.
  int retries = 0;
  Duration retry_delay = std::chrono::seconds(1);
  std::shared_ptr<const StepDefinition> on_fault;
  bool continue_after_fault = false;
  std::string mandatory_node;
  std::string preferred_node;
};

struct ProcessDefinition {
  std::string name;
  std::vector<StepDefinition> steps;
  int queue = 4;
  int weight = 3;
  store::Recovery recovery = store::Recovery::manual;
  bool save_each_step = true;

  bool can_run(int step, std::string_view node) const;
  /// Whether the step can follow the one before it on the same thread.
  bool stays(int step, std::string_view node) const;
  bool has(int step) const { return step >= 0 && static_cast<std::size_t>(step) < steps.size(); }
};

/// A node's processes by name. It does not change while the node runs.
using Catalog = std::map<std::string, ProcessDefinition, std::less<>>;

/// Identifies one step of one process, so that a load report can list the steps that a node can
/// run. It is computed from the instance's row alone, so a node can hand off an instance whose
/// process it does not define.
using StepId = std::uint64_t;
StepId step_id(std::string_view process, int step);
/// Returns the steps that this node can run, in ascending order of id.
std::vector<StepId> runnable_steps(const Catalog& catalog, std::string_view node);

}  // namespace covey::process
