#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "covey/step.h"
#include "runtime/environment.h"
#include "runtime/handler_settings.h"
#include "runtime/node_set.h"
#include "store/instance.h"

namespace covey::process {

class Flow;
struct ServiceType;

/// Identifies a step of a process together with its handling of faults, so that a load report can
/// list the steps that a node can run. It is the same in every version that has such a step.
using StepId = std::uint64_t;

/// How this node runs a step.
struct StepDefinition {
  std::string name;
  Service service;         ///< Empty if this node lacks it.
  bool in_process = true;  ///< False for a command or a URL.
  Duration timeout{};      ///< Zero for none.
  int retries = 0;
  Duration retry_delay = std::chrono::seconds(1);
  std::shared_ptr<const StepDefinition> on_fault;
  bool continue_after_fault = false;
  runtime::NodeSet mandatory_nodes;
  runtime::NodeSet preferred_nodes;

  std::string program;  ///< A command's first word, or the name of a handler.
  /// The `command` or `service` key, from which `Catalog::make_service` can make the step again.
  /// Both are empty for a step with `env` keys, whose values are secret.
  std::string command;
  std::string service_name;
  /// The same for the `url` key. It is left empty for a handler that has secrets.
  runtime::HandlerSettings handler;

  /// The key of a signal that the step waits for, or that it sends. See `signal_keys.h`.
  std::string awaits;
  std::string sends;
  bool keeps_document = false;  ///< An awaited signal's data does not become the next document.

  // These are for BPML, in which `name` is the participant's.
  const ServiceType* built_in = nullptr;          ///< In place of `service`.
  std::map<std::string, std::string> parameters;  ///< Its `service.NAME.*` keys.
  runtime::CommandEnvironment environment;        ///< For the Command Line adapter.
  bool is_control = false;  ///< It is no operation, so the interpreter itself carries it out.
  std::string label;        ///< The activity's name.

  bool is_available() const { return service || built_in != nullptr || is_control; }
  /// Whether it is built in, takes microseconds and has no effects outside the store.
  bool is_quick() const { return (built_in != nullptr && in_process) || uses_signal(); }
  bool uses_signal() const { return !awaits.empty() || !sends.empty(); }
  /// Its name in an instance's history.
  const std::string& title() const { return label.empty() ? name : label; }

  // These are set in a definition that `Versions` has made.
  int next = 0;
  StepId id = 0;
  bool allowed_here = true;    ///< It has no mandatory nodes, or this is one.
  bool preferred_here = true;  ///< The same for its preferred nodes.
};

/// What a node's settings ask to be kept of a process's instances.
struct Keeping {
  std::int64_t input_bytes = 16'000'000;
  std::optional<std::chrono::milliseconds> finished;
};

/// A process as a node's settings give it, or one of its versions as this node would run it.
struct ProcessDefinition {
  std::string name;
  std::vector<StepDefinition> steps;
  int queue = 4;
  int weight = 3;
  store::Recovery recovery = store::Recovery::manual;
  bool save_each_step = true;
  /// For the steps that name no node themselves.
  runtime::NodeSet mandatory_nodes;
  runtime::NodeSet preferred_nodes;
  std::shared_ptr<const Flow> flow;  ///< Null for a list of steps.
  /// A step's input is kept with the history if it is no larger than this.
  std::int64_t kept_input_bytes = Keeping().input_bytes;
  // These are set in a definition that `Versions` has made.
  store::VersionId version = 0;
  std::int64_t number = 0;

  /// Whether this node can run the step. Ask only a definition that `Versions` has made.
  bool can_run(int step) const;
  /// Whether the step can follow the one before it on the same thread.
  bool stays(int step) const { return can_run(step) && steps[step].preferred_here; }
  bool has(int step) const { return step >= 0 && static_cast<std::size_t>(step) < steps.size(); }
  /// Gives the step the process's nodes, unless it has its own.
  void place(StepDefinition& step) const;
  /// Such as `step pay`, or for BPML `pay, at line 12 of order`.
  std::string describe(int step) const;
};

/// The processes of a node's settings, by name.
struct Catalog : std::map<std::string, ProcessDefinition, std::less<>> {
  using map::map;

  /// Every step that has a command or a service, for the versions that the processes no longer are.
  std::map<std::string, StepDefinition, std::less<>> steps;
  /// Sets a step's `service` from its `command` or `service_name`, if this node can.
  std::function<void(StepDefinition&)> make_service;
  /// The participants of BPML that have keys of their own.
  std::map<std::string, StepDefinition, std::less<>> participants;
  std::shared_ptr<const runtime::SecretVariables> secrets;
  std::string properties_folder;  ///< For `sci-get-property`.
  /// By process, which may be one that is deployed or that only another node defines.
  std::map<std::string, Keeping, std::less<>> keeping;
  /// The values that the node declares, by kind of rule and id. See `store/rules.h`.
  std::map<std::string, std::map<std::string, std::string>> rules;

  /// How this node runs the participant. If it cannot, the result is not available.
  StepDefinition participant(const std::string& name) const;
  /// Makes `process` run the flow, with this catalog's participants.
  void set_flow(ProcessDefinition& process, std::shared_ptr<const Flow> flow) const;
};

}  // namespace covey::process
