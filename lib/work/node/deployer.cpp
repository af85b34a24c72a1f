#include "node/deployer.h"

#include <algorithm>

#include "config/text.h"
#include "node/store_access.h"
#include "process/bpml/bindings.h"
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
    process = {process.name,           {}, current->queue, current->weight, current->recovery,
               current->save_each_step};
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
