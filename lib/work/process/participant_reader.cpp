// The part of `StepReader` that reads the participants of BPML.
#include <fmt/core.h>

#include <algorithm>

#include "config/text.h"
#include "process/services/types.h"
#include "process/step_reader.h"

namespace covey::process {
namespace {

constexpr std::string_view service_prefix = "service.";

/// The participant that a `service.` key is for. Names and parameters may both have dots, so the
/// longest of the known names counts.
std::string participant_in(const std::string& key, const std::set<std::string>& known) {
  const std::string rest = key.substr(service_prefix.size());
  for (std::size_t dot = rest.size(); dot > 0 && (dot = rest.rfind('.', dot - 1)) != rest.npos;) {
    if (known.contains(rest.substr(0, dot))) return rest.substr(0, dot);
  }
  return rest.substr(0, rest.find('.'));
}

std::vector<std::string> type_names() {
  std::vector<std::string> names;
  for (const ServiceType& type : service_types()) {
    if (!type.name.empty()) names.push_back(type.name);
  }
  return names;
}

}  // namespace

std::set<std::string> StepReader::participants_with_keys(
    const std::set<std::string>& called) const {
  std::set<std::string> known = called;
  const std::vector<std::string> service_keys = keys_.keys(std::string(service_prefix));
  for (const std::string& key : service_keys) {
    if (key.ends_with(".type")) known.insert(subject_of(key));
  }
  std::set<std::string> names;
  for (const std::string& key : service_keys) names.insert(participant_in(key, known));
  for (const std::string& key : keys_.keys("step.")) {
    const std::string name = subject_of(key);
    if (known.contains(name) || standard_type(name) != nullptr) names.insert(name);
  }
  names.erase("");
  return names;
}

void StepReader::read_type(StepDefinition& step) {
  const std::string key = fmt::format("service.{}.type", step.name);
  const std::string type = keys_.text(key);
  if (!type.empty() && step.service)
    return keys_.reject(key, "a participant has a type, or a command or service");
  if (step.service) return;
  step.built_in = type.empty() ? standard_type(step.name) : find_type(type);
  if (step.built_in == nullptr && !type.empty())
    keys_.reject(key, "expected one of " + config::join(type_names()));
  if (step.built_in == nullptr) return;
  step.in_process = step.built_in->is_quick;
  if (step.built_in->name == "commandLine")
    step.environment = runtime::read_environment(keys_, "step." + step.name + ".", secrets_);
}

StepDefinition StepReader::participant(const std::string& name, const std::set<std::string>& all) {
  StepDefinition step = has_binding(name) ? plain_step(name) : StepDefinition{name};
  read_limits(step);
  read_pins(step);
  read_type(step);
  const std::string prefix = fmt::format("service.{}.", name);
  for (const std::string& key : keys_.keys(prefix)) {
    const std::string parameter = key.substr(prefix.size());
    if (parameter == "type" || participant_in(key, all) != name) continue;
    const ServiceType* const type = step.built_in;
    if (!step.is_available()) {
      explain_unused(keys_, key, fmt::format("{}type is not set", prefix),
                     config::closest(parameter, {"type"}));
    } else if (type != nullptr && !type->heeds(parameter) && !type->has_setting(parameter)) {
      std::vector<std::string> known = type->parameters;
      known.insert(known.end(), type->settings.begin(), type->settings.end());
      explain_unused(keys_, key, "this type of service has no such parameter",
                     config::closest(parameter, known));
    } else {
      // As in any command or SQL, `${..}` is left as it is.
      const bool is_code = parameter == "cmdLine" || parameter == "sql";
      step.parameters[parameter] = is_code ? keys_.verbatim(key) : keys_.text(key);
    }
  }
  // Parameters may be secret, so the step is not recorded in the store.
  if (!step.parameters.empty()) step.command = step.service_name = step.handler.url = "";
  return step;
}

}  // namespace covey::process
