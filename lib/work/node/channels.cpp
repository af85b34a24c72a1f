#include "node/channels.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <set>

#include "channel/layers.h"
#include "config/text.h"
#include "config/values.h"
#include "config/written_stack.h"
#include "node/sealing.h"
#include "stack/resolve.h"
#include "stack/resolve/jgroups_names.h"

namespace covey::node {
namespace {

constexpr const char* load_key = "property_string";
constexpr const char* distribution_key = "distribution_property_string";

const ResolvedLayer* layer_named(const ResolvedStack& stack, std::string_view name) {
  const auto found = std::ranges::find_if(
      stack.layers, [&](const ResolvedLayer& layer) { return layer.type->name == name; });
  return found == stack.layers.end() ? nullptr : &*found;
}

const std::string& transport_of(const ResolvedStack& stack) {
  return stack.layers.front().type->name;
}

std::string default_load_stack(const std::string& host, std::int64_t port) {
  const bool v6 = host.find(':') != std::string::npos;
  const std::string group =
      v6 ? fmt::format("ff15::{:x}", port) : fmt::format("239.255.{}.{}", port >> 8, port & 0xff);
  return fmt::format("UDP(bind_addr=${{node.host}};mcast_addr={};mcast_port={}):PING:FD_SOCK",
                     group, port);
}

/// Returns the attributes that were written for a load-channel layer and match a pattern. Their
/// values are passed through variables, which needs no quoting and keeps secrets out of the text.
std::vector<std::string> inherited(const ResolvedLayer& layer, std::string_view patterns,
                                   config::Variables& variables) {
  std::vector<std::string> assignments;
  const std::vector<std::string> wanted = config::split(patterns, " ");
  for (const Attribute& row : layer.type->attributes) {
    const auto fits = [&](const std::string& p) { return config::matches(p.c_str(), row.name); };
    if (!layer.attributes.written(row.name) || std::ranges::none_of(wanted, fits)) continue;
    const std::string variable = fmt::format("load.{}.{}", layer.type->name, row.name);
    variables[variable] = config::format_value(layer.attributes.value(row.name));
    assignments.push_back(fmt::format("{}=${{{}}}", row.name, variable));
  }
  return assignments;
}

std::string with_attributes(const std::string& layer, const std::vector<std::string>& attributes) {
  return attributes.empty() ? layer : fmt::format("{}({})", layer, config::join(attributes, ";"));
}

/// Builds the distribution channel's stack from the load channel's address, routers, security and
/// timeouts, so that both channels work on the same network and are equally secure.
std::string default_distribution_stack(const ResolvedStack& load, int port,
                                       config::Variables& variables) {
  const ResolvedLayer& transport = load.layers.front();
  std::string text;
  if (transport_of(load) == "TUNNEL" || transport_of(load) == "SHARED_LOOPBACK") {
    text = with_attributes(transport_of(load), inherited(transport, "*", variables));
  } else {
    auto attributes = inherited(
        transport, "bind_addr bind_interface external_addr gossip_router_hosts tls.* *_timeout",
        variables);
    attributes.push_back(fmt::format("bind_port={};port_range=0", port));
    text = with_attributes("TCP", attributes);
  }
  for (const char* name :
       {"ENCRYPT", "AUTH", "FD_ALL", "VERIFY_SUSPECT", "UNICAST", "GMS", "COMPRESS"}) {
    const ResolvedLayer* layer = layer_named(load, name);
    if (layer != nullptr) text += ":" + with_attributes(name, inherited(*layer, "*", variables));
  }
  if (const ResolvedLayer* layer = layer_named(load, "FD_SOCK")) {
    text += ":" + with_attributes("FD_SOCK", inherited(*layer, "offset external_addr", variables));
  }
  return text;
}

std::optional<ResolvedStack> resolve_key(config::Settings& keys, const char* key,
                                         const std::string& text,
                                         const config::Variables& variables,
                                         std::vector<Note>& notes) {
  try {
    ResolvedStack stack = resolve_stack(text, builtin_registry(), variables);
    if (keys.has("security.keyFile") && layer_named(stack, "ENCRYPT") == nullptr) {
      keys.reject("security.keyFile", fmt::format("ENCRYPT could not be added to {}", key));
    }
    for (const Note& note : stack.notes) {
      if (!keys.has(key) && note.severity != Note::Severity::warning) continue;
      notes.push_back({note.severity, fmt::format("{}: {}", key, note.text)});
    }
    return stack;
  } catch (const ConfigError& error) {
    keys.reject(key, error.what());
    // The stack treats a key whose own variables cannot be expanded as unset, so report the cause.
    for (const std::string& name : config::variables_named_by_stack(text, variables))
      keys.check_variable(name);
    return std::nullopt;
  }
}

/// Marks the variables that hold a stack's secrets, so that commands do not inherit them.
void note_secrets(config::Settings& keys, const ResolvedStack& stack,
                  const std::set<std::string>& variables) {
  for (const ResolvedLayer& layer : stack.layers) {
    for (const Attribute& row : layer.type->attributes) {
      if (!layer.attributes.written(row.name)) continue;
      const std::string value = config::format_value(layer.attributes.value(row.name));
      const std::string shown = row.secret ? "" : config::mask_passwords(value);
      if (shown == value) continue;
      for (const std::string& name : variables) keys.note_secret(name, value, shown);
    }
  }
}

/// Returns the variables that a stack names, and the `jgroups.*` ones that its layers read anyway.
std::set<std::string> variables_taken(config::Settings& keys, const std::string& text,
                                      const ResolvedStack& stack,
                                      const config::Variables& variables) {
  std::vector<std::string> names = config::variables_named_by_stack(text, variables);
  // The stacks in RELAY2's site file may use any `jgroups.*` variable.
  if (layer_named(stack, "RELAY2") != nullptr) {
    std::ranges::move(keys.keys("jgroups."), std::back_inserter(names));
  }
  for (const ResolvedLayer& layer : stack.layers) {
    for (const jgroups::VariableRow& row : jgroups::variable_rows()) {
      if (!jgroups::find_in(row.layers, layer.type->name).empty()) names.emplace_back(row.variable);
    }
  }
  return {names.begin(), names.end()};
}

void account_for_variables(config::Settings& keys, const cluster::Options& options,
                           const ResolvedStack& load, const ResolvedStack& distribution) {
  std::set<std::string> taken = variables_taken(keys, options.load_stack, load, options.variables);
  taken.merge(variables_taken(keys, options.distribution_stack, distribution, options.variables));
  for (const std::string& name : taken) keys.check_variable(name);
  note_secrets(keys, load, taken);
  note_secrets(keys, distribution, taken);
  for (const std::string& key : keys.keys("jgroups.")) {
    if (!taken.contains(key)) keys.ignore(key, "neither channel's stack takes this variable");
  }
}

}  // namespace

bool read_channels(config::Settings& keys, int base_port, cluster::Options& options,
                   std::vector<Note>& notes) {
  config::Variables& variables = options.variables = keys.variables();
  const std::string host = variables["node.host"] = keys.text("node.host", "127.0.0.1");
  if (keys.has("node.host")) variables.try_emplace("jgroups.bind_addr", host);
  if (std::string outside = keys.text("node.externalHost"); !outside.empty()) {
    variables["jgroups.external_addr"] = std::move(outside);
  }
  const Sealing sealing = read_sealing(keys, options.shared_store, variables);

  const std::int64_t group_port = keys.integer("multicastBasePort", 45600, 1, 65535);
  options.load_stack = keys.verbatim(load_key, default_load_stack(host, group_port));
  if (keys.has(load_key) && options.load_stack.find("multicastBasePort") == std::string::npos) {
    keys.ignore("multicastBasePort", "property_string names the load channel's address itself");
  }
  const auto load = resolve_key(keys, load_key, options.load_stack, variables, notes);

  options.distribution_stack = keys.verbatim(
      distribution_key, load ? default_distribution_stack(*load, base_port + 1, variables) : "TCP");
  const auto distribution =
      resolve_key(keys, distribution_key, options.distribution_stack, variables, notes);
  if (distribution && transport_of(*distribution) == "UDP") {
    keys.reject(distribution_key,
                "work is never handed over by UDP; use TCP or TUNNEL, or leave "
                "the key out");
  }
  if (!load || !distribution) return false;
  account_for_variables(keys, options, *load, *distribution);
  if (sealing == Sealing::none_at_hand) {
    refuse_exposure(keys, keys.has(load_key) ? load_key : "node.host", *load);
    if (keys.has(distribution_key)) refuse_exposure(keys, distribution_key, *distribution);
  }
  return sealing == Sealing::by_store;
}

}  // namespace covey::node
