#include "process/reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "config/text.h"
#include "covey/error.h"
#include "runtime/command.h"
#include "runtime/http_handler.h"
#include "store/text.h"

namespace covey::process {
namespace {

constexpr std::size_t most_steps = 1000;
constexpr std::string_view steps_suffix = ".steps";

/// The store refuses any other name, and would do so only once an instance uses it.
void check_storable(config::Settings& keys, const std::string& key, const std::string& name) {
  if (name.size() <= store::max_name_bytes && store::is_text(name)) return;
  keys.reject(key,
              fmt::format("a name must be UTF-8 text of at most {} bytes", store::max_name_bytes));
}

void bind_command(StepDefinition& step, const std::string& line,
                  runtime::CommandEnvironment environment) {
  std::vector<std::string> words = runtime::command_of(line);
  step.in_process = false;
  step.program = words.front();
  step.service = runtime::command_service(std::move(words), std::move(environment));
}

void bind_handler(StepDefinition& step, runtime::HandlerSettings handler) {
  step.in_process = false;
  step.program = handler.name;
  if (!handler.has_secrets()) step.handler = handler;
  step.service = runtime::handler_service(std::move(handler));
}

class ProcessReader {
 public:
  ProcessReader(config::Settings& keys, const Extensions& extensions,
                std::shared_ptr<const runtime::SecretVariables> secrets, std::vector<Note>& notes)
      : keys_(keys), extensions_(extensions), secrets_(std::move(secrets)), notes_(notes) {}

  ProcessDefinition process(const std::string& name) {
    const std::string prefix = "process." + name + ".";
    ProcessDefinition process{name};
    check_storable(keys_, prefix + "steps", name);
    process.queue =
        static_cast<int>(keys_.integer(prefix + "queue", process.queue, 1, queue_count));
    process.weight = static_cast<int>(keys_.integer(prefix + "weight", process.weight, 1, 9));
    const auto& levels = recovery_levels();
    const std::string level = keys_.choice(prefix + "recovery", levels.front(), levels);
    process.recovery =
        static_cast<store::Recovery>(std::ranges::find(levels, level) - levels.begin());
    process.save_each_step =
        keys_.choice(prefix + "persistence", "step", {"step", "ends"}) == "step";

    process.mandatory_nodes = runtime::read_node_set(keys_, prefix + "mandatoryNode");
    process.preferred_nodes = runtime::read_node_set(keys_, prefix + "preferredNode");
    for (const std::string& step_name : step_names(prefix + "steps")) {
      StepDefinition& step = process.steps.emplace_back(step_with_fault(step_name));
      process.place(step);
      if (step.on_fault) check_fault_pin(step);
    }
    return process;
  }

  /// Reads every step that has a command or a service, whether or not a process lists it.
  void read_steps(Catalog& catalog) {
    const std::set<std::string> listed = used_;
    for (const std::string& key : keys_.keys("step.")) {
      const std::string name = subject(key);
      if (!catalog.steps.contains(name) && has_binding(name))
        catalog.steps.emplace(name, step_with_fault(name));
    }
    used_ = listed;
    catalog.make_service = [services = extensions_.services,
                            secrets = secrets_](StepDefinition& step) {
      if (const auto found = services.find(step.service_name); found != services.end())
        step.service = found->second;
      if (!step.command.empty()) bind_command(step, step.command, {secrets});
      if (!step.handler.url.empty()) bind_handler(step, step.handler);
    };
  }

  void explain_fault_steps(const Catalog& catalog) {
    std::set<std::string> only_on_fault = used_;
    for (const auto& [name, process] : catalog) {
      for (const StepDefinition& step : process.steps) only_on_fault.erase(step.name);
    }
    for (const std::string& name : only_on_fault)
      keys_.ignore("step." + name + ".preferredNode",
                   "an on-fault step runs where the failed step may");
  }

  void explain_unused(const Catalog& catalog) {
    explain_fault_steps(catalog);
    const std::vector<std::string> steps(used_.begin(), used_.end());
    for (const std::string& key : keys_.keys("step.")) {
      const std::string name = subject(key);
      if (name.empty() || used_.contains(name)) continue;
      // A step that has its own command or service is merely unused, and not a misspelling.
      if (has_binding(name)) {
        keys_.ignore(key, "no process has this step, so only instances of earlier versions run it");
      } else {
        explain(key, "no process has this step", config::closest(name, steps));
      }
    }
    std::vector<std::string> processes;
    for (const auto& [name, process] : catalog) processes.push_back(name);
    for (const std::string& key : keys_.keys("process.")) {
      const std::string name = subject(key);
      if (name.empty() || catalog.contains(name)) continue;
      const std::string steps_key = "process." + name + std::string(steps_suffix);
      // An override may blank a process's steps in order to take it out.
      const bool blanked = !keys_.keys(steps_key).empty();
      explain(key, config::excerpt(steps_key) + " is not set",
              blanked ? "" : config::closest(name, processes));
    }
  }

  /// The `NAME` of `kind.NAME.field` or `kind.NAME.env.VARIABLE`, or nothing.
  static std::string subject(std::string_view key) {
    std::string_view head = key.substr(0, key.rfind('.'));
    if (head.starts_with("step.") && head.substr(5).ends_with(".env")) head.remove_suffix(4);
    const std::size_t dot = head.find('.');
    return dot == head.npos ? std::string() : std::string(head.substr(dot + 1));
  }

 private:
  bool has_binding(const std::string& name) const {
    return keys_.has("step." + name + ".command") || keys_.has("step." + name + ".service") ||
           keys_.has("step." + name + ".url") || extensions_.services.contains(name);
  }

  void explain(const std::string& key, const std::string& reason, const std::string& meant) {
    if (meant.empty()) return keys_.ignore(key, reason);
    keys_.reject(key, fmt::format("{}; did you mean {}?", reason, config::excerpt(meant)));
  }

  /// Reads a single step's name, and rejects a remark or a list.
  std::string one_name(const std::string& key) {
    std::string name = keys_.text(key);
    if (std::ranges::any_of(name, config::is_space) || name.find(',') != std::string::npos) {
      keys_.reject(key, "expected one name; a remark needs a line of its own");
    }
    check_storable(keys_, key, name);
    return name;
  }

  std::vector<std::string> step_names(const std::string& key) {
    std::vector<std::string> names = config::split(keys_.text(key), ",");
    if (names.empty() || names.size() > most_steps) {
      keys_.reject(key, fmt::format("expected 1 to {} step names", most_steps));
      return {};
    }
    for (const std::string& name : names) {
      check_storable(keys_, key, name);
      if (std::ranges::none_of(name, config::is_space)) continue;
      keys_.reject(key, fmt::format("'{}' is no step name; separate names with commas, and give a "
                                    "remark a line of its own",
                                    config::excerpt(name)));
    }
    return names;
  }

  /// An on-fault step runs where the failed step may, so its own pin holds only if that is inside.
  void check_fault_pin(const StepDefinition& step) {
    const std::string key = "step." + step.on_fault->name + ".mandatoryNode";
    const runtime::NodeSet pin(keys_.text(key));
    const runtime::NodeSet& failed = step.mandatory_nodes;
    if (pin.empty() || (!failed.empty() && std::ranges::includes(pin.entries(), failed.entries())))
      return;
    keys_.reject(key, fmt::format("as an on-fault step it runs wherever step {0} may; give {0} "
                                  "this pin or a part of it",
                                  config::excerpt(step.name)));
  }

  StepDefinition step_with_fault(const std::string& name) {
    const std::string prefix = "step." + name + ".";
    StepDefinition step = plain_step(name);
    if (const std::string handler = one_name(prefix + "onFault"); !handler.empty()) {
      step.on_fault = std::make_shared<const StepDefinition>(plain_step(handler));
    }
    step.continue_after_fault = keys_.boolean(prefix + "continueAfterFault", false);
    if (step.continue_after_fault && !step.on_fault) {
      keys_.reject(prefix + "continueAfterFault", fmt::format("it needs {}onFault", prefix));
    }
    step.mandatory_nodes = runtime::read_node_set(keys_, prefix + "mandatoryNode");
    step.preferred_nodes = runtime::read_node_set(keys_, prefix + "preferredNode");
    if (!step.mandatory_nodes.empty() && !step.preferred_nodes.empty() &&
        !step.mandatory_nodes.may_overlap(step.preferred_nodes)) {
      keys_.ignore(prefix + "preferredNode", "mandatoryNode allows none of these nodes");
    }
    return step;
  }

  StepDefinition plain_step(const std::string& name) {
    const std::string prefix = "step." + name + ".";
    StepDefinition step{name};
    runtime::HandlerSettings handler = runtime::read_handler(keys_, prefix);
    const bool posts = !handler.url.empty();
    if (posts) step.timeout = runtime::default_handler_timeout;
    step.timeout = keys_.time(prefix + "timeout", step.timeout);
    step.retries = static_cast<int>(keys_.integer(prefix + "retries", step.retries, 0, 1'000'000));
    step.retry_delay =
        keys_.duration(prefix + "retryDelay", step.retry_delay, {}, std::chrono::hours(24));
    const std::string command = keys_.verbatim(prefix + "command");
    const std::string service =
        keys_.text(prefix + "service", command.empty() && !posts ? name : "");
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

  void read_command(StepDefinition& step, const std::string& prefix, const std::string& line) {
    auto environment = runtime::read_environment(keys_, prefix, secrets_);
    if (environment.given.empty()) step.command = line;
    try {
      bind_command(step, line, std::move(environment));
    } catch (const ConfigError& error) {
      keys_.reject(prefix + "command", error.what());
    }
  }

  config::Settings& keys_;
  const Extensions& extensions_;
  const std::shared_ptr<const runtime::SecretVariables> secrets_;
  std::vector<Note>& notes_;
  std::set<std::string> used_;
};

}  // namespace

const std::vector<std::string>& recovery_levels() {
  static const std::vector<std::string> levels{"manual", "resume", "restart", "terminate"};
  return levels;
}

Catalog read_processes(config::Settings& keys, const Extensions& extensions,
                       std::shared_ptr<const runtime::SecretVariables> secrets,
                       std::vector<Note>& notes) {
  ProcessReader reader(keys, extensions, std::move(secrets), notes);
  Catalog catalog;
  for (const std::string& key : keys.keys("process.")) {
    const std::string name = ProcessReader::subject(key);
    if (name.empty() || !key.ends_with(steps_suffix) || !keys.has(key)) continue;
    catalog.emplace(name, reader.process(name));
  }
  reader.read_steps(catalog);
  reader.explain_unused(catalog);
  return catalog;
}

}  // namespace covey::process
