#include "node/plugins/deployments.h"

#include <fmt/format.h>

#include <algorithm>

#include "config/text.h"
#include "node/store_access.h"
#include "store/plugin_tables.h"
#include "work/plugins.pb.h"

namespace covey::node {
namespace {

constexpr std::size_t longest_plugin_name = 64;

store::PluginTables& plugin_tables_of(store::Store& store) {
  if (store::PluginTables* tables = store.plugins()) return *tables;
  throw ConfigError(
      "plug-ins are deployed through a store that the nodes share; with store.url=memory, put the "
      "file in each node's node.plugins folder");
}

/// Returns the name without the `.so` of a file's name, which users may or may not type.
std::string checked_plugin_name(std::string name) {
  if (name.ends_with(".so")) name.resize(name.size() - 3);
  constexpr std::string_view characters =
      "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz._-+";
  if (name.empty() || name.size() > longest_plugin_name || name.starts_with('.') ||
      name.starts_with('-') || name.find_first_not_of(characters) != name.npos) {
    throw ConfigError(fmt::format(
        "'{}' is no name for a plug-in: use up to {} letters, digits and ._-+, with no . or - "
        "first",
        config::excerpt(name), longest_plugin_name));
  }
  return name;
}

DeployedPlugin describe_plugin(const store::Plugin& plugin) {
  return {plugin.name, plugin.digest, plugin.bytes, wall_time_of(plugin.deployed)};
}

PluginOnNode state_on_node(const store::Plugin& plugin, const store::Lease& lease,
                           const std::vector<store::PluginReport>& reports) {
  using State = PluginOnNode::State;
  const std::string node = lease.name.substr(store::node_lease("").size());
  // Only nodes that have opted in write a report, which they do as soon as they have their lease.
  const auto stored = std::ranges::find(reports, lease.holder, &store::PluginReport::holder);
  if (stored == reports.end()) return {node, State::not_opted_in};
  wire::PluginReport report;
  if (!report.ParseFromString(stored->data)) return {node, State::failed, "its report is damaged"};
  for (const auto& entry : report.entries()) {
    if (entry.deployment() != plugin.deployment || entry.stage() == wire::PluginReport::LOADING)
      continue;
    const bool loaded = entry.stage() == wire::PluginReport::LOADED;
    return {node, loaded ? State::loaded : State::failed, entry.detail()};
  }
  return {node, State::pending};
}

}  // namespace

std::string plugin_digest(std::string_view library) {
  std::string text;
  for (const unsigned char byte : store::digest_of(library)) text += fmt::format("{:02x}", byte);
  return text;
}

DeployedPlugin deploy_plugin(store::Store& store, const std::string& name, std::string_view library,
                             const std::string& sha256) {
  store::PluginTables& tables = plugin_tables_of(store);
  store::Plugin plugin{checked_plugin_name(name), store::random_identity(), plugin_digest(library),
                       std::ssize(library)};
  if (library.empty()) throw ConfigError("the plug-in's file is empty");
  if (library.size() > max_plugin_bytes)
    throw ConfigError(fmt::format("a plug-in has at most {} MiB", max_plugin_bytes >> 20));
  if (!sha256.empty() && config::lower(sha256) != plugin.digest)
    throw ConfigError(fmt::format("the SHA-256 of what has arrived is {}", plugin.digest));
  using_store([&] {
    const auto is_other = [&](const store::Plugin& each) { return each.name != plugin.name; };
    if (std::cmp_greater_equal(std::ranges::count_if(tables.list(), is_other),
                               max_deployed_plugins)) {
      throw ConfigError(
          fmt::format("{} plug-ins are deployed, which is the limit", max_deployed_plugins));
    }
    plugin.deployed = store.now();
    tables.put(plugin, library);
  });
  return describe_plugin(plugin);
}

bool remove_plugin(store::Store& store, const std::string& name) {
  store::PluginTables& tables = plugin_tables_of(store);
  return using_store([&] { return tables.erase(checked_plugin_name(name)); });
}

std::vector<DeployedPlugin> list_plugins(store::Store& store) {
  store::PluginTables& tables = plugin_tables_of(store);
  return using_store([&] {
    const std::vector<store::Lease> running = store.leases(store::node_lease(""));
    const std::vector<store::PluginReport> reports = tables.reports();
    std::vector<DeployedPlugin> all;
    for (const store::Plugin& plugin : tables.list()) {
      DeployedPlugin& shown = all.emplace_back(describe_plugin(plugin));
      for (const store::Lease& lease : running)
        shown.nodes.push_back(state_on_node(plugin, lease, reports));
    }
    std::ranges::sort(all, {}, &DeployedPlugin::name);
    return all;
  });
}

}  // namespace covey::node
