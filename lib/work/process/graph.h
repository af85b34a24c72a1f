#pragma once

#include <optional>
#include <string>
#include <vector>

#include "process/definition.h"
#include "process/position.h"
#include "store/versions.h"

namespace covey::process {

/// What one version of a process fixes: which steps run, in which order, and what follows a fault.
/// How a step is run, with its command, limits and nodes, is left to each node's settings.
struct Graph {
  struct OnFault {
    std::string step;  ///< Empty for none.
    bool continues = false;

    bool operator==(const OnFault&) const = default;
  };
  struct Node {
    std::string step;
    int next = 0;  ///< The number of nodes stands for the end.
    /// Absent if the version's author lacked the step. The node that runs it then decides.
    std::optional<OnFault> on_fault;
    std::string label;       ///< For BPML, the activity's name. `step` is its participant's.
    bool in_branch = false;  ///< It is inside an `all`.

    const std::string& title() const { return label.empty() ? step : label; }
  };

  std::string process;
  std::vector<Node> nodes;
  int queue = 4;
  int weight = 3;
  store::Recovery recovery = store::Recovery::manual;
  bool save_each_step = true;
  store::VersionId id = 0;
  bool is_bpml = false;

  bool has(int node) const { return node >= 0 && static_cast<std::size_t>(node) < nodes.size(); }
  /// Whether the two are the same, except for faults that `other` leaves open.
  bool covers(const Graph& other) const;
  /// Says why an instance at this position cannot go on in this graph. Empty if it can.
  std::string misfit(const Position& position) const;
};

/// The version that a node's settings give, as it is to be stored. The `spare` steps, which only
/// other versions list, are recorded with its own.
store::Version version_of(const ProcessDefinition& process, const std::string& node,
                          const std::vector<StepDefinition>& spare = {});
/// Throws `Error` if the version is damaged.
Graph graph_of(const store::Version& version);
/// What the version has beyond its `Graph`, if it is BPML. Throws as `graph_of`.
std::shared_ptr<const Flow> flow_of(const store::Version& version);

/// The steps of a stored version as one node ran them. They have no `service`.
struct StepRecords {
  std::string node;
  std::vector<StepDefinition> steps;
};
StepRecords step_records_of(const store::Version& version);

StepId step_id(std::string_view process, std::string_view step,
               const std::optional<Graph::OnFault>& on_fault);

}  // namespace covey::process
