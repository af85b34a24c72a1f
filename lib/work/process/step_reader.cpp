#include "process/step_reader.h"

#include <fmt/core.h>

#include <algorithm>

#include "config/text.h"
#include "covey/error.h"
#include "process/signal_keys.h"
#include "runtime/command.h"
#include "runtime/http_handler.h"
#include "store/text.h"

namespace covey::process {
namespace {

void bind_command(StepDefinition& step, const std::string& line,
                  runtime::CommandEnvironment environment) {
  std::vector<std::string> words = runtime::command_of(line);
  step.in_process = false;
  step.program = words.front();
  step.service = runtime::command_service(std::move(words), std::move(environment));
}

/// The service of a step that awaits or sends a signal. `StepRun` does the rest.
Bytes pass_document(const StepContext& context) {
  return context.document;
}

void bind_handler(StepDefinition& step, runtime::HandlerSettings handler) {
  step.in_process = false;
  step.program = handler.name;
  if (!handler.has_secrets()) step.handler = handler;
  step.service = runtime::handler_service(std::move(handler));
}

}  // namespace

void check_storable(config::Settings& keys, const std::string& key, const std::string& name) {
  if (name.size() <= store::max_name_bytes && store::is_text(name)) return;
  keys.reject(key,
              fmt::format("a name must be UTF-8 text of at most {} bytes", store::max_name_bytes));
}

std::string subject_of(std::string_view key) {
  std::string_view head = key.substr(0, key.rfind('.'));
  if (head.starts_with("step.") && head.substr(5).ends_with(".env")) head.remove_suffix(4);
  const std::size_t dot = head.find('.');
  return dot == head.npos ? std::string() : std::string(head.substr(dot + 1));
}

void explain_unused(config::Settings& keys, const std::string& key, const std::string& reason,
                    const std::string& meant) {
  if (meant.empty()) return keys.ignore(key, reason);
  keys.reject(key, fmt::format("{}; did you mean {}?", reason, config::excerpt(meant)));
}

void StepReader::read_the_rest(Catalog& catalog, const std::set<std::string>& called) {
  std::set<std::string> listed = used_;
  const std::set<std::string> participants = participants_with_keys(called);
  for (const std::string& name : participants)
    catalog.participants.emplace(name, participant(name, participants));
  for (const std::string& key : keys_.keys("step.")) {
    const std::string name = subject_of(key);
    if (!catalog.steps.contains(name) && has_binding(name))
      catalog.steps.emplace(name, step_with_fault(name));
  }
  // A deployed process may call a C++ service that has no keys.
  for (const auto& [name, service] : extensions_.services)
    catalog.participants.try_emplace(
        name, catalog.steps.contains(name)
                  ? catalog.steps.at(name)
                  : StepDefinition{.name = name, .service = service, .service_name = name});
  for (const std::string& name : called) {
    if (!listed.contains(name))
      keys_.ignore("step." + name + ".onFault", "BPML has its own fault handlers");
  }
  used_ = std::move(listed);
  participants_ = participants;
  catalog.secrets = secrets_;
  catalog.make_service = [services = extensions_.services,
                          secrets = secrets_](StepDefinition& step) {
    if (const auto found = services.find(step.service_name); found != services.end())
      step.service = found->second;
    if (!step.command.empty()) bind_command(step, step.command, {secrets});
    if (!step.handler.url.empty()) bind_handler(step, step.handler);
    if (step.uses_signal()) step.service = pass_document;
  };
}

void StepReader::explain_fault_steps(const Catalog& catalog) {
  std::set<std::string> only_on_fault = used_;
  for (const auto& [name, process] : catalog) {
    for (const StepDefinition& step : process.steps) only_on_fault.erase(step.name);
  }
  for (const std::string& name : only_on_fault)
    keys_.ignore("step." + name + ".preferredNode",
                 "an on-fault step runs where the failed step may");
}

void StepReader::explain_unused_steps(const Catalog& catalog) {
  explain_fault_steps(catalog);
  used_.merge(participants_);
  const std::vector<std::string> steps(used_.begin(), used_.end());
  for (const std::string& key : keys_.keys("step.")) {
    const std::string name = subject_of(key);
    if (name.empty() || used_.contains(name)) continue;
    // A step that has its own command or service is merely unused, and not a misspelling.
    if (!has_binding(name)) {
      explain_unused(keys_, key, "no process has this step", config::closest(name, steps));
    } else if (used_.insert(name).second) {
      notes_.push_back({Note::Severity::info,
                        fmt::format("no process in these settings has step {}, so only deployed "
                                    "processes and instances of earlier versions run it",
                                    name)});
    }
  }
}

bool StepReader::has_binding(const std::string& name) const {
  return keys_.has("step." + name + ".command") || keys_.has("step." + name + ".service") ||
         keys_.has("step." + name + ".url") || keys_.has("step." + name + ".await") ||
         keys_.has("step." + name + ".signal") || extensions_.services.contains(name);
}

/// Reads a single step's name, and rejects a remark or a list.
std::string StepReader::one_name(const std::string& key) {
  std::string name = keys_.text(key);
  if (std::ranges::any_of(name, config::is_space) || name.find(',') != std::string::npos) {
    keys_.reject(key, "expected one name; a remark needs a line of its own");
  }
  check_storable(keys_, key, name);
  return name;
}

void StepReader::check_fault_pin(const StepDefinition& step) {
  const std::string key = "step." + step.on_fault->name + ".mandatoryNode";
  const runtime::NodeSet pin(keys_.text(key));
  const runtime::NodeSet& failed = step.mandatory_nodes;
  if (pin.empty() || (!failed.empty() && std::ranges::includes(pin.entries(), failed.entries())))
    return;
  keys_.reject(key, fmt::format("as an on-fault step it runs wherever step {0} may; give {0} "
                                "this pin or a part of it",
                                config::excerpt(step.name)));
}

StepDefinition StepReader::step_with_fault(const std::string& name) {
  const std::string prefix = "step." + name + ".";
  StepDefinition step = plain_step(name);
  if (const std::string handler = one_name(prefix + "onFault"); !handler.empty()) {
    step.on_fault = std::make_shared<const StepDefinition>(plain_step(handler));
  }
  step.continue_after_fault = keys_.boolean(prefix + "continueAfterFault", false);
  if (step.continue_after_fault && !step.on_fault) {
    keys_.reject(prefix + "continueAfterFault", fmt::format("it needs {}onFault", prefix));
  }
  read_pins(step);
  return step;
}

void StepReader::read_pins(StepDefinition& step) {
  const std::string prefix = "step." + step.name + ".";
  step.mandatory_nodes = runtime::read_node_set(keys_, prefix + "mandatoryNode");
  step.preferred_nodes = runtime::read_node_set(keys_, prefix + "preferredNode");
  if (!step.mandatory_nodes.empty() && !step.preferred_nodes.empty() &&
      !step.mandatory_nodes.may_overlap(step.preferred_nodes)) {
    keys_.ignore(prefix + "preferredNode", "mandatoryNode allows none of these nodes");
  }
}

void StepReader::read_limits(StepDefinition& step) {
  const std::string prefix = "step." + step.name + ".";
  step.timeout = keys_.time(prefix + "timeout", step.timeout, {}, std::chrono::years(100));
  step.retries = static_cast<int>(keys_.integer(prefix + "retries", step.retries, 0, 1'000'000));
  step.retry_delay = keys_.duration(prefix + "retryDelay", step.retry_delay);
}

void StepReader::read_signal(StepDefinition& step) {
  const std::string prefix = "step." + step.name + ".";
  step.awaits = keys_.text_without_remark(prefix + "await");
  step.sends = keys_.text_without_remark(prefix + "signal");
  if (!step.uses_signal()) return;
  const std::string key = prefix + (step.awaits.empty() ? "signal" : "await");
  const auto others = {"await", "signal", "command", "url", "service"};
  if (std::ranges::count_if(others, [&](const char* each) { return keys_.has(prefix + each); }) > 1)
    keys_.reject(key, "a step has only one of await, signal, command, url and service");
  try {
    check_signal_key(step.awaits + step.sends);
  } catch (const ConfigError& error) {
    keys_.reject(key, error.what());
  }
  if (!step.awaits.empty()) step.keeps_document = keys_.boolean(prefix + "keepDocument", false);
  step.service = pass_document;
}

StepDefinition StepReader::plain_step(const std::string& name) {
  const std::string prefix = "step." + name + ".";
  StepDefinition step{name};
  read_signal(step);
  if (step.uses_signal()) {
    used_.insert(name);
    read_limits(step);
    return step;
  }
  runtime::HandlerSettings handler = runtime::read_handler(keys_, prefix);
  const bool posts = !handler.url.empty();
  if (posts) step.timeout = runtime::default_handler_timeout;
  read_limits(step);
  const std::string command = keys_.verbatim(prefix + "command");
  const std::string service = keys_.text(prefix + "service", command.empty() && !posts ? name : "");
  if (command.empty()) {
    for (const std::string& key : keys_.keys(prefix + "env."))
      keys_.ignore(key, "the step has no command");
  }
  const bool first_use = used_.insert(name).second;
  if (posts) {
    if (!command.empty() || !service.empty())
      keys_.reject(prefix + "url", "a step has only one of a command, a URL and a service");
    bind_handler(step, std::move(handler));
  } else if (!command.empty()) {
    if (!service.empty()) keys_.reject(prefix + "service", "a step has a command or a service");
    read_command(step, prefix, command);
  } else if (extensions_.services.contains(service)) {
    step.service = extensions_.services.at(service);
    step.service_name = service;
  } else if (first_use) {
    notes_.push_back({Note::Severity::info,
                      fmt::format("step {} has no {}command and no service here, so only other "
                                  "nodes can run it",
                                  name, prefix)});
  }
  return step;
}

void StepReader::read_command(StepDefinition& step, const std::string& prefix,
                              const std::string& line) {
  auto environment = runtime::read_environment(keys_, prefix, secrets_);
  if (environment.given.empty()) step.command = line;
  try {
    bind_command(step, line, std::move(environment));
  } catch (const ConfigError& error) {
    keys_.reject(prefix + "command", error.what());
  }
}

}  // namespace covey::process
