#pragma once

#include <set>
#include <string>
#include <vector>

#include "config/settings.h"
#include "covey/extensions.h"
#include "process/definition.h"
#include "stack/note.h"

namespace covey::process {

/// Rejects a name that the store would refuse, which it would do only once an instance uses it.
void check_storable(config::Settings& keys, const std::string& key, const std::string& name);
/// The `NAME` of `kind.NAME.field` or `kind.NAME.env.VARIABLE`, or nothing.
std::string subject_of(std::string_view key);
/// Reports a key that has no effect. It is an error if it is probably a misspelling for `meant`.
void explain_unused(config::Settings& keys, const std::string& key, const std::string& reason,
                    const std::string& meant);

/// Reads the `step.*` and `service.*` keys. Faults are recorded in `keys`.
class StepReader {
 public:
  StepReader(config::Settings& keys, const Extensions& extensions,
             std::shared_ptr<const runtime::SecretVariables> secrets, std::vector<Note>& notes)
      : keys_(keys), extensions_(extensions), secrets_(std::move(secrets)), notes_(notes) {}

  /// A step of a list, with its on-fault step.
  StepDefinition step_with_fault(const std::string& name);
  /// An on-fault step runs where the failed step may, so its own pin holds only if that is inside.
  void check_fault_pin(const StepDefinition& step);
  /// Reads every step that has a command or a service, whether or not a process lists it, and every
  /// participant that has keys. `called` names those that the node's BPML files have.
  void read_the_rest(Catalog& catalog, const std::set<std::string>& called);
  /// Call it last.
  void explain_unused_steps(const Catalog& catalog);

 private:
  bool has_binding(const std::string& name) const;
  std::string one_name(const std::string& key);
  void read_limits(StepDefinition& step);
  void read_signal(StepDefinition& step);
  void read_pins(StepDefinition& step);
  StepDefinition plain_step(const std::string& name);
  void read_command(StepDefinition& step, const std::string& prefix, const std::string& line);
  std::set<std::string> participants_with_keys(const std::set<std::string>& called) const;
  StepDefinition participant(const std::string& name, const std::set<std::string>& all);
  void read_type(StepDefinition& step);
  void explain_fault_steps(const Catalog& catalog);

  config::Settings& keys_;
  const Extensions& extensions_;
  const std::shared_ptr<const runtime::SecretVariables> secrets_;
  std::vector<Note>& notes_;
  std::set<std::string> used_;  ///< The steps of lists, with their on-fault steps.
  std::set<std::string> participants_;
};

}  // namespace covey::process
