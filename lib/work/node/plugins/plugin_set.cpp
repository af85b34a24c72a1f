#include "node/plugins/plugin_set.h"

#include <fmt/core.h>

#include <algorithm>

#include "config/text.h"

namespace covey::node {
namespace {

/// A node checks its processes, agents and policy before it opens the store. If they could depend
/// on a deployed plug-in, one that fails or is removed would keep every node from starting.
std::string unused_parts(const Extensions& registered) {
  std::vector<std::string> parts;
  const auto note = [&](const char* kind, const auto& by_name) {
    for (const auto& entry : by_name)
      parts.push_back(fmt::format("{} {}", kind, config::excerpt(entry.first)));
  };
  note("service", registered.services);
  note("agent", registered.agents);
  note("policy", registered.policies);
  if (parts.empty()) return {};
  return "services, agents and policies apply only from a node.plugins folder, so these are not "
         "used: " +
         config::join(parts);
}

}  // namespace

void PluginSet::check_name(const std::string& name) const {
  if (std::ranges::count(local_names_, name) == 0) return;
  throw Error(fmt::format("this node has its own {}.so in node.plugins, which stays in use", name));
}

void PluginSet::check_throttle(const std::string& plugin, const std::string& throttle) const {
  const std::string shown = config::excerpt(throttle);
  if (local_.throttles.contains(throttle))
    throw Error(fmt::format("this node has its own throttle named {}, which stays in use", shown));
  for (const auto& [other, build] : builds_) {
    if (other == plugin || !build.extensions.throttles.contains(throttle)) continue;
    throw DeployedNameClash(
        fmt::format("the deployed plug-in {} already has a throttle named {}", other, shown));
  }
}

const PluginSet::Build& PluginSet::add(const std::string& name, const std::string& digest,
                                       Extensions registered) {
  std::erase_if(registered.throttles, [](const auto& entry) { return !entry.second; });
  for (const auto& entry : registered.throttles) check_throttle(name, entry.first);
  std::string unused = unused_parts(registered);
  if (!unused.empty() && registered.throttles.empty() && registered.release_hooks.empty())
    throw Error(unused);
  return builds_[name] = {digest, std::move(unused), std::move(registered)};
}

const PluginSet::Build* PluginSet::find(const std::string& name) const {
  const auto found = builds_.find(name);
  return found == builds_.end() ? nullptr : &found->second;
}

Extensions PluginSet::combined() const {
  Extensions all;
  for (const auto& [name, build] : builds_) {
    all.throttles.insert(build.extensions.throttles.begin(), build.extensions.throttles.end());
    std::ranges::copy(build.extensions.release_hooks, std::back_inserter(all.release_hooks));
  }
  return all;
}

}  // namespace covey::node
