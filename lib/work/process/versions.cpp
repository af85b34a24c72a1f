#include "process/versions.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "process/flow.h"

namespace covey::process {
namespace {

const StepDefinition* step_named(const ProcessDefinition& process, const std::string& name) {
  const auto listed = std::ranges::find(process.steps, name, &StepDefinition::name);
  if (listed != process.steps.end()) return &*listed;
  for (const StepDefinition& step : process.steps) {
    if (step.on_fault && step.on_fault->name == name) return step.on_fault.get();
  }
  return nullptr;
}

}  // namespace

Versions::Versions(std::string node, std::string site, std::shared_ptr<const Catalog> catalog)
    : node_(std::move(node)), site_(std::move(site)) {
  set_catalog(std::move(catalog));
}

bool Versions::learn(const store::Version& version) {
  const auto found = known_.find(version.id);
  if (found != known_.end() && found->second.revision >= version.revision) return false;
  const Known& known = known_[version.id] = {graph_of(version), version.number, version.revision,
                                             version.id, flow_of(version)};
  History& history = histories_[version.process];
  if (version.number == 1) history.first = version.id;
  history.last_number = std::max(history.last_number, version.number);
  history.was_deployed = history.was_deployed || version.deployed != 0;
  if (version.deployed > 0) history.deployed = version.id;
  if (version.deployed <= 0 && history.deployed == version.id) history.deployed = 0;
  for (const Graph::Node& node : known.graph.nodes) {
    if (!node.on_fault) history.lacked.insert(node.step);
  }
  StepRecords records = step_records_of(version);
  for (StepDefinition& step : records.steps) {
    Recorded& kept = history.steps[step.name];
    if (kept.revision < version.revision) kept = {std::move(step), records.node, version.revision};
  }
  unbind();
  return true;
}

void Versions::set_catalog(std::shared_ptr<const Catalog> catalog) {
  catalog_ = std::move(catalog);
  own_.clear();
  for (const auto& [name, process] : *catalog_) own_[name] = version_of(process, node_).id;
  unbind();
}

bool Versions::set_abandoned(std::set<store::VersionId> ids) {
  if (ids == abandoned_) return false;
  abandoned_ = std::move(ids);
  unbind();
  return true;
}

void Versions::set_newer(std::map<std::string, store::VersionId> ids) {
  if (ids == newer_) return;
  newer_ = std::move(ids);
  unbind();
}

void Versions::set_missing_programs(MissingPrograms programs) {
  missing_ = std::move(programs);
  unbind();
}

void Versions::set_overrides(Overrides overrides) {
  if (overrides == overrides_) return;
  overrides_ = std::move(overrides);
  unbind();
}

ProcessOverride Versions::override_of(const std::string& process) const {
  const auto found = overrides_.find(process);
  return found == overrides_.end() ? ProcessOverride() : found->second;
}

void Versions::unbind() {
  if (!std::exchange(bound_any_, false)) return;
  for (auto& [id, known] : known_) known.bound.reset();
  runnable_.reset();
  contents_.reset();
  libraries_.clear();
}

store::VersionId Versions::own(const std::string& process) const {
  const auto found = own_.find(process);
  return found == own_.end() ? 0 : found->second;
}

std::vector<std::string> Versions::superseded() const {
  std::vector<std::string> processes;
  for (const auto& [process, id] : own_) {
    const auto known = known_.find(id);
    if (known == known_.end()) continue;
    const History& history = histories_.at(process);
    if (known->second.number < history.last_number ||
        (history.deployed != 0 && history.deployed != id))
      processes.push_back(process);
  }
  return processes;
}

std::map<std::string, store::VersionId> Versions::deployed() const {
  std::map<std::string, store::VersionId> ids;
  for (const auto& [process, history] : histories_) {
    if (history.deployed != 0) ids[process] = history.deployed;
  }
  return ids;
}

Library::Contents Versions::library_contents() {
  Library::Contents contents{
      .node = node_, .site = site_, .properties_folder = catalog_->properties_folder};
  for (const auto& [id, known] : known_) {
    contents.versions[id] = find(known.graph.process, id);
    contents.builds_code = contents.builds_code || (known.flow && known.flow->builds_code());
  }
  // A later one of these three takes the place of an earlier.
  for (const auto& ids : {deployed(), own_, newer_}) {
    for (const auto& [process, id] : ids) {
      if (knows(id)) contents.current[process] = contents.versions.at(id);
    }
  }
  return contents;
}

std::shared_ptr<const Library> Versions::library(const std::string& process) {
  std::shared_ptr<const Library>& library = libraries_[process];
  if (library) return library;
  if (!contents_) contents_ = std::make_shared<const Library::Contents>(library_contents());
  bound_any_ = true;
  const auto own = catalog_->find(process);
  return library = std::make_shared<const Library>(contents_,
                                                   own != catalog_->end() ? &own->second : nullptr);
}

store::VersionId Versions::resolve(const std::string& process, store::VersionId id) const {
  if (id != 0) return id;
  const auto history = histories_.find(process);
  return history == histories_.end() ? 0 : history->second.first;
}

const Graph* Versions::graph(const std::string& process, store::VersionId id) const {
  const auto found = known_.find(resolve(process, id));
  return found == known_.end() ? nullptr : &found->second.graph;
}

Versions::Definition Versions::find(const std::string& process, store::VersionId id) {
  const auto found = known_.find(resolve(process, id));
  if (found == known_.end()) return nullptr;
  Known& known = found->second;
  if (known.bound) return known.bound;
  ProcessDefinition definition = bind(found->first, known);
  for (StepDefinition& step : definition.steps) {
    if (missing_.contains(step.program)) step.service = nullptr;
    if (!step.on_fault || !missing_.contains(step.on_fault->program)) continue;
    step.on_fault = std::make_shared<const StepDefinition>(
        StepDefinition{.name = step.on_fault->name, .program = step.on_fault->program});
  }
  bound_any_ = true;
  return known.bound = std::make_shared<const ProcessDefinition>(std::move(definition));
}

ProcessDefinition Versions::bind(store::VersionId id, const Known& known) const {
  const Graph& graph = known.graph;
  ProcessDefinition process{graph.process,       {}, graph.queue, graph.weight, graph.recovery,
                            graph.save_each_step};
  const ProcessOverride values = override_of(graph.process);
  process.queue = values.queue.value_or(graph.queue);
  process.weight = values.weight.value_or(graph.weight);
  process.flow = known.flow;
  if (const auto own = catalog_->keeping.find(graph.process); own != catalog_->keeping.end())
    process.kept_input_bytes = own->second.input_bytes;
  process.version = id;
  process.number = known.number;
  for (const Graph::Node& node : graph.nodes) {
    StepDefinition& step = process.steps.emplace_back(local_step(known, node.step));
    step.next = node.next;
    step.label = node.label;
    step.id = step_id(graph.process, node.step, node.on_fault);
    step.allowed_here = step.mandatory_nodes.allows(node_, site_);
    step.preferred_here = step.preferred_nodes.allows(node_, site_);
    if (!node.on_fault) continue;
    step.continue_after_fault = node.on_fault->continues;
    step.on_fault =
        node.on_fault->step.empty()
            ? nullptr
            : std::make_shared<const StepDefinition>(local_step(known, node.on_fault->step));
  }
  return process;
}

/// A node runs the processes that its settings have and those that were deployed, in whichever
/// version.
StepDefinition Versions::local_step(const Known& known, const std::string& name) const {
  const auto own = catalog_->find(known.graph.process);
  const bool has_process = own != catalog_->end();
  if (!has_process && !histories_.at(known.graph.process).was_deployed) return {name};
  StepDefinition step{name};
  if (known.flow) {
    step = catalog_->participant(name);
    if (!step.is_available() && !catalog_->participants.contains(name))
      step = recorded_step(known, name);
  } else {
    const StepDefinition* listed =
        has_process && !own->second.flow ? step_named(own->second, name) : nullptr;
    const auto spare = catalog_->steps.find(name);
    step = listed != nullptr                ? *listed
           : spare != catalog_->steps.end() ? spare->second
                                            : recorded_step(known, name);
  }
  if (has_process) own->second.place(step);
  return step;
}

/// A step that has been taken out of the settings is run as it last was. A step that is being
/// rolled out is left to the nodes that have it, and one that only some nodes had to the node that
/// had it last.
StepDefinition Versions::recorded_step(const Known& known, const std::string& name) const {
  const History& history = histories_.at(known.graph.process);
  const auto recorded = history.steps.find(name);
  const auto own_version = known_.find(own(known.graph.process));
  const bool retired = abandoned_.contains(known.id) ||
                       (own_version != known_.end() && known.number < own_version->second.number);
  if (recorded == history.steps.end() || !catalog_->make_service) return {name};
  const bool had_it = recorded->second.node == node_;
  if (!had_it && (!retired || history.lacked.contains(name))) return {name};
  StepDefinition step = recorded->second.step;
  catalog_->make_service(step);
  return step;
}

const std::vector<StepId>& Versions::runnable_steps() {
  if (runnable_) return *runnable_;
  std::set<StepId> ids;
  for (const auto& [id, known] : known_) {
    const Definition process = find(known.graph.process, id);
    for (int index = 0; process->has(index); ++index) {
      if (!process->can_run(index)) continue;
      const StepDefinition& step = process->steps[index];
      // With memory stores, a peer may have a version that leaves this step's faults open.
      ids.insert({step.id, step_id(process->name, step.name, std::nullopt)});
    }
  }
  bound_any_ = true;
  return runnable_.emplace(ids.begin(), ids.end());
}

std::set<std::string> Versions::programs() const {
  std::set<std::string> programs;
  for (const auto& [id, known] : known_) {
    for (const StepDefinition& step : bind(id, known).steps) {
      programs.insert(step.program);
      if (step.on_fault) programs.insert(step.on_fault->program);
    }
  }
  programs.erase("");
  return programs;
}

std::vector<store::Version> versions_to_declare(store::Store& store, const Catalog& catalog,
                                                const std::string& node) {
  std::vector<store::Version> declared;
  for (const auto& [name, process] : catalog) {
    const std::vector<store::Version> stored = store.versions({name});
    std::map<std::string, StepDefinition> spare;
    for (const store::Version& version : stored) {
      for (const StepDefinition& recorded : step_records_of(version).steps) {
        const auto found = catalog.steps.find(recorded.name);
        if (found != catalog.steps.end()) spare.insert(*found);
      }
    }
    const auto steps = spare | std::views::values;
    store::Version& own =
        declared.emplace_back(version_of(process, node, {steps.begin(), steps.end()}));
    const auto same = std::ranges::find(stored, own.id, &store::Version::id);
    if (same == stored.end()) continue;
    for (const store::Declaration& other : store.declarations(name)) {
      const auto theirs = std::ranges::find(stored, other.version, &store::Version::id);
      if (other.node != node && !other.node.empty() && theirs != stored.end() &&
          theirs->number > same->number && !graph_of(*same).covers(graph_of(*theirs)))
        own.steps.clear();
    }
  }
  return declared;
}

std::optional<store::Version> newer_version(store::Store& store, const std::string& process,
                                            store::VersionId own) {
  const std::vector<store::Declaration> declarations = store.declarations(process);
  if (std::ranges::all_of(declarations, [&](const auto& each) { return each.version == own; }))
    return std::nullopt;
  store::VersionFilter declared{process, INT64_MAX};
  if (own != 0) declared.wanted.push_back(own);
  for (const store::Declaration& each : declarations) declared.wanted.push_back(each.version);
  return newer_version(store.versions(declared), declarations, own);
}

std::optional<store::Version> newer_version(std::vector<store::Version> versions,
                                            const std::vector<store::Declaration>& declarations,
                                            store::VersionId own) {
  std::set<store::VersionId> declared{own};
  for (const store::Declaration& each : declarations) declared.insert(each.version);
  std::erase_if(versions, [&](const store::Version& each) { return !declared.contains(each.id); });
  if (versions.empty()) return std::nullopt;
  std::ranges::sort(versions, std::greater(), [](const store::Version& each) {
    return each.deployed > 0 ? 2 * each.deployed + 1 : 2 * each.number;
  });
  // A node that lacks some steps gives a version of its own, which is no edit of the fuller one.
  const store::Version* newest = &versions.front();
  for (const store::Version& each : versions) {
    if (graph_of(each).covers(graph_of(*newest))) newest = &each;
  }
  return newest->id == own ? std::nullopt : std::optional(*newest);
}

}  // namespace covey::process
