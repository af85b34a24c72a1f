#include "process/library.h"

#include <fmt/core.h>

#include <algorithm>

#include "config/properties.h"
#include "config/text.h"
#include "process/files.h"
#include "process/flow.h"

namespace covey::process {
namespace {

using Properties = std::map<std::string, std::string>;

std::shared_ptr<const Properties> read_properties(const std::filesystem::path& file) {
  Properties values;
  const std::string text = config::read_text_file(file, config::max_properties_bytes);
  for (const config::Property& each : config::parse_properties(text, file))
    values[each.key] = each.value;
  return std::make_shared<const Properties>(std::move(values));
}

}  // namespace

Library::Library(std::shared_ptr<const Contents> contents, const ProcessDefinition* caller)
    : contents_(std::move(contents)) {
  if (caller == nullptr) return;
  pins_.mandatory_nodes = caller->mandatory_nodes;
  pins_.preferred_nodes = caller->preferred_nodes;
}

const ProcessDefinition& Library::named(const std::string& name) const {
  const auto& current = contents_->current;
  if (const auto found = current.find(name); found != current.end()) return *found->second;
  std::vector<std::string> titled;
  for (const auto& [own_name, process] : current) {
    if (process->flow && process->flow->title() == name) titled.push_back(own_name);
  }
  if (titled.size() == 1) return *current.at(titled.front());
  // It may be deployed, or come with a reload, before the next attempt.
  if (titled.empty()) throw PassingFault("there is no process " + config::excerpt(name));
  throw Fault(fmt::format("the processes {} all call themselves {}", config::join(titled),
                          config::excerpt(name)));
}

Library::Definition Library::version(store::VersionId id) const {
  const Definition& plain = contents_->versions.at(id);
  if (pins_.mandatory_nodes.empty() && pins_.preferred_nodes.empty()) return plain;
  const std::lock_guard lock(mutex_);
  Definition& pinned = pinned_[id];
  if (pinned) return pinned;
  ProcessDefinition copy = *plain;
  for (StepDefinition& step : copy.steps) {
    pins_.place(step);
    step.allowed_here = step.mandatory_nodes.allows(contents_->node, contents_->site);
    step.preferred_here = step.preferred_nodes.allows(contents_->node, contents_->site);
  }
  return pinned = std::make_shared<const ProcessDefinition>(std::move(copy));
}

bool Library::any_joins(const std::string& child) const {
  return std::ranges::any_of(contents_->versions, [&](const auto& entry) {
    return entry.second->flow && entry.second->flow->joins(child);
  });
}

std::string Library::property(const std::string& file, const std::string& key) const {
  const std::filesystem::path folder = contents_->properties_folder;
  if (folder.empty()) throw Fault("sci-get-property needs the key process.properties");
  const std::string name = file.ends_with(".properties") ? file : file + ".properties";
  if (name.find('/') != name.npos)
    throw Fault(fmt::format("'{}' is no plain file name", config::excerpt(file)));
  static FileCache<Properties> cache;
  try {
    const std::shared_ptr<const Properties> values = cache.get(folder / name, read_properties);
    const auto found = values->find(key);
    return found == values->end() ? "" : found->second;
  } catch (const std::exception& error) {
    throw Fault(fmt::format("the properties {} cannot be read", config::excerpt(name)),
                error.what());
  }
}

}  // namespace covey::process
