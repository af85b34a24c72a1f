#include "node/deployer.h"

#include <algorithm>

#include "config/text.h"
#include "node/store_access.h"
#include "process/bpml/bindings.h"
#include "process/overrides.h"
#include "process/reader.h"

namespace covey::node {
namespace {

using scheduler::Scheduler;

int within(const char* name, int value, int most) {
  if (value >= 1 && value <= most) return value;
  throw ConfigError(fmt::format("the {} is a number from 1 to {}", name, most));
}

std::ptrdiff_t index_among(const char* name, const std::string& value,
                           const std::vector<std::string>& choices) {
  const auto found = std::ranges::find(choices, config::lower(value));
  if (found != choices.end()) return found - choices.begin();
  throw ConfigError(fmt::format("the {} is one of {}", name, config::join(choices)));
}

}  // namespace

process::ProcessDefinition Deployer::settings_for(const Deployment& deployment) {
  process::ProcessDefinition process{deployment.process};
  if (const auto current = versions_.current(process.name).version) {
    // The graph has the version's own queue and weight, whatever overrides them.
    const process::Graph& own = versions_.numbered(process.name, current->number).graph;
    process = {process.name, {}, own.queue, own.weight, own.recovery, own.save_each_step};
  }
  process.queue = within("queue", deployment.queue.value_or(process.queue), queue_count);
  process.weight = within("weight", deployment.weight.value_or(process.weight), 9);
  if (!deployment.recovery.empty()) {
    process.recovery = static_cast<store::Recovery>(
        index_among("recovery", deployment.recovery, process::recovery_levels()));
  }
  if (!deployment.persistence.empty())
    process.save_each_step =
        index_among("persistence", deployment.persistence, {"step", "ends"}) == 0;
  return process;
}

Deployed Deployer::deploy(const Deployment& deployment) {
  if (!store_.shared())
    throw ConfigError("deploying needs a shared store; with memory, use process.folder");
  if (deployment.process.empty()) throw ConfigError("name the process");
  const process::bpml::Reading reading = process::bpml::read(deployment.bpml);
  if (!reading.flow) throw ConfigError(reading.errors(config::excerpt(deployment.process)));
  const std::shared_ptr<const process::Catalog> catalog = loop_.catalog();
  process::ProcessDefinition process = settings_for(deployment);
  catalog->set_flow(process, reading.flow);
  store::Version version = process::version_of(process, node_);
  // Only this node's settings have vouched for its commands, so others are not to run them.
  version.steps.clear();
  using_store([&] { store_.deploy(node_, version); });

  if (deployment.queue || deployment.weight) {
    edit_override(process.name, [&](ProcessOverride& values) {
      if (deployment.queue) values.queue.reset();
      if (deployment.weight) values.weight.reset();
    });
  }
  Deployed result{learn(process.name, version.id)};
  std::set<std::string> callable = process::bpml::callable_names(*catalog);
  for (const auto& [name, id] : loop_.with_scheduler(
           [](Scheduler& scheduler) { return scheduler.definitions().versions.deployed(); }))
    callable.insert(name);
  std::vector<process::bpml::Finding> findings = reading.findings;
  std::ranges::move(process::bpml::check_bindings(*reading.flow, *catalog, callable),
                    std::back_inserter(findings));
  std::ranges::stable_sort(findings, {}, &process::bpml::Finding::line);
  for (const process::bpml::Finding& each : findings)
    result.warnings.push_back(fmt::format("{}: {}", each.line, each.text));
  return result;
}

bool Deployer::undeploy(const std::string& process) {
  const auto declarations = using_store([&] { return store_.declarations(process); });
  if (std::ranges::count(declarations, "", &store::Declaration::node) == 0) return false;
  using_store([&] { store_.deploy(node_, {.process = process}); });
  learn(process, 0);
  return true;
}

ProcessOverride Deployer::process_override(const std::string& process) {
  return process::overrides_in(using_store([&] { return store_.settings(); }))[process];
}

void Deployer::override_process(const std::string& process, const ProcessOverride& values) {
  if (!store_.shared()) {
    throw ConfigError(
        "this needs a shared store; with memory, set process.NAME.queue and .weight on each node");
  }
  if (values.weight) within("weight", *values.weight, 9);
  if (values.queue) within("queue", *values.queue, queue_count);
  if (values != ProcessOverride()) versions_.numbered(process, 0);
  const ClusterStatus status =
      loop_.with_scheduler([](Scheduler& scheduler) { return scheduler.status(); });
  for (const NodeStatus& each : status.nodes) {
    if (!values.queue || each.queues.at(*values.queue - 1).held != scheduler::threadless_hold)
      continue;
    throw ConfigError(fmt::format("the settings of {} leave queue {} no thread, so {} would wait",
                                  each.name, *values.queue, process));
  }
  edit_override(process, [&](ProcessOverride& stored) { stored = values; });
}

void Deployer::edit_override(const std::string& process,
                             const std::function<void(ProcessOverride&)>& edit) {
  ProcessOverride values;
  using_store([&] {
    return store_.edit_settings([&](store::ClusterSettings& settings) {
      values = process::overrides_in(settings)[process];
      edit(values);
      process::write_override(settings, process, values);
    });
  });
  const auto in_force = [&](Scheduler& scheduler) {
    return scheduler.definitions().versions.override_of(process) == values;
  };
  loop_.wait(in_force, Clock::now() + std::chrono::seconds(2));
}

std::int64_t Deployer::learn(const std::string& process, store::VersionId id) {
  const std::vector<store::Version> stored =
      using_store([&] { return store_.versions({process}); });
  loop_.with_scheduler([&](Scheduler& scheduler) {
    for (const store::Version& each : stored) scheduler.definitions().learn(each);
  });
  const auto found = std::ranges::find(stored, id, &store::Version::id);
  return found == stored.end() ? 0 : found->number;
}

}  // namespace covey::node
