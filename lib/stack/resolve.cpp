#include "stack/resolve.h"

#include <fmt/core.h>

#include <algorithm>

#include "config/pattern.h"
#include "config/text.h"
#include "config/values.h"
#include "covey/error.h"
#include "stack/resolve/draft.h"
#include "stack/resolve/jgroups_names.h"

namespace covey {
namespace {

Rank rank_of(const DraftLayer& layer) {
  return layer.type->rank;
}

std::string the_transport(const DraftStack& draft, const config::WrittenStack& written) {
  std::string name;
  for (const DraftLayer& layer : draft.layers) {
    if (rank_of(layer) != Rank::transport) continue;
    if (!name.empty()) {
      config::fail_at(layer.where, fmt::format("a stack has one transport, not {} and {}", name,
                                               layer.type->name));
    }
    name = layer.type->name;
  }
  if (name.empty()) {
    config::fail_at(written.layers.front().where,
                    "a stack begins with a transport: UDP, TCP, TUNNEL or SHARED_LOOPBACK");
  }
  return name;
}

/// Without IP addresses, discovery has nothing to list and nowhere to send its requests.
bool has_ports(const std::string& transport) {
  return transport == "UDP" || transport == "TCP";
}

void fit_discovery(DraftStack& draft, const std::string& transport) {
  for (const char* name : {"TCPPING", "TCPGOSSIP", "MPING", "FILE_PING", "DNS_PING", "JDBC_PING",
                           "KUBE_PING", "S3_PING"}) {
    if (has_ports(transport) || !draft.find(name)) continue;
    std::erase_if(draft.layers, [&](const auto& layer) { return layer.type->name == name; });
    draft.notes.list("Provided by other layers", "",
                     fmt::format("{} by PING, as {} reaches every member", name, transport));
  }
  if (transport == "TCP" && draft.find("PING") &&
      !draft.find("TCP")->attributes.contains("gossip_router_hosts") &&
      std::ranges::count(draft.layers, Rank::discovery, rank_of) == 1) {
    draft.notes.warn("PING needs multicast, so it finds nobody over TCP; use TCPPING or MPING");
  }
}

std::shared_ptr<const LayerType> required_layer(const char* name, const Registry& registry) {
  if (auto type = registry.find(name)) return type;
  throw ConfigError(fmt::format("the stack needs {}, which is not registered", name));
}

void add_missing_layers(DraftStack& draft, const std::string& transport, const Registry& registry) {
  std::vector<const char*> needed{"MERGE", "FD_ALL", "VERIFY_SUSPECT", "NAKACK", "UNICAST",
                                  "GMS",   "FRAG"};
  if (!has_ports(transport) || !std::ranges::count(draft.layers, Rank::discovery, rank_of)) {
    needed.insert(needed.begin(), transport == "TCP" ? "TCPPING" : "PING");
  }
  for (const char* name : needed) {
    if (!draft.find(name)) draft.layers.push_back({required_layer(name, registry)});
  }
}

/// A misspelt name here would silently leave the stack unencrypted.
void check_key_variables(const config::Variables& variables) {
  for (const auto& [name, value] : variables) {
    for (const char* meant : {"security.keyFile", "security.extraKeyFile"}) {
      if (name == meant || config::lower(name) != config::lower(meant)) continue;
      throw ConfigError(fmt::format("{} is unknown; did you mean {}?", name, meant));
    }
  }
  if (const auto key = variables.find("security.keyFile");
      key != variables.end() && key->second.empty()) {
    throw ConfigError("security.keyFile is empty; name a file, or leave it out");
  }
  if (variables.contains("security.extraKeyFile") && !variables.contains("security.keyFile")) {
    throw ConfigError("security.extraKeyFile needs security.keyFile");
  }
}

void add_default_key(DraftStack& draft, const config::Variables& variables,
                     const Registry& registry) {
  const auto key = variables.find(default_key_variable);
  if (key == variables.end() || draft.find("ENCRYPT")) return;
  draft.layers.push_back({required_layer("ENCRYPT", registry)});
  draft.layers.back().attributes.try_emplace(
      "secret", config::WrittenAttribute{"secret", key->second, default_key_variable});
}

/// Adds ENCRYPT if `security.keyFile` is set, so that one setting secures every channel of a node,
/// whatever form its stacks have. The environment is not consulted, so that no forgotten variable
/// can cut a member off from its group.
void add_shared_key(DraftStack& draft, const config::Variables& variables,
                    const Registry& registry) {
  check_key_variables(variables);
  if (!variables.contains("security.keyFile")) return add_default_key(draft, variables, registry);
  if (!draft.find("ENCRYPT")) draft.layers.push_back({required_layer("ENCRYPT", registry)});
  for (const auto& [attribute, variable] : {std::pair("key_file", "security.keyFile"),
                                            std::pair("extra_key_file", "security.extraKeyFile")}) {
    const auto value = variables.find(variable);
    if (value == variables.end() || draft.find("ENCRYPT")->attributes.contains("secret")) continue;
    draft.find("ENCRYPT")->attributes.try_emplace(
        attribute, config::WrittenAttribute{attribute, value->second, variable});
  }
}

void put_in_order(DraftStack& draft) {
  // A user's layer takes the rank of the layer before it, and the stable sort keeps it there.
  std::vector<std::pair<Rank, DraftLayer>> ranked;
  std::vector<std::string> as_written;
  Rank rank = Rank::transport;
  for (DraftLayer& layer : draft.layers) {
    if (rank_of(layer) != Rank::as_written) rank = rank_of(layer);
    if (!layer.where.empty()) as_written.push_back(layer.type->name);
    ranked.emplace_back(rank, std::move(layer));
  }
  std::ranges::stable_sort(ranked, {}, [](const auto& entry) { return entry.first; });
  draft.layers.clear();
  for (auto& entry : ranked) draft.layers.push_back(std::move(entry.second));
  const auto transport = std::ranges::find(draft.layers, Rank::transport, rank_of);
  std::rotate(draft.layers.begin(), transport, transport + 1);

  std::vector<std::string> as_run;
  for (const DraftLayer& layer : draft.layers) {
    if (layer.where.empty()) {
      draft.notes.list("Added", "", layer.type->name);
    } else {
      as_run.push_back(layer.type->name);
    }
  }
  if (as_run != as_written) draft.notes.add("Reordered: the layers run in Covey's one order");
}

void fill_from_variables(DraftLayer& layer, const config::Variables& variables, StackNotes& notes) {
  for (const jgroups::VariableRow& row : jgroups::variable_rows()) {
    if (jgroups::find_in(row.layers, layer.type->name).empty()) continue;
    const auto value = config::find_variable(row.variable, variables);
    if (!value || value->empty()) continue;
    const std::string name = fmt::format("{}.{}", layer.type->name, row.attribute);
    const auto entry = layer.attributes.try_emplace(
        row.attribute, config::WrittenAttribute{name, *value, row.variable});
    if (entry.first->second.value != *value) {
      notes.ignore("the stack has its own value", "", fmt::format("{} for {}", row.variable, name));
    }
  }
}

/// Only the form of the text is checked, since no host is looked up.
bool may_name_host(const std::string& text) {
  if (Endpoint::parse(text, 0)) return true;
  return !config::matches("*[!A-Za-z0-9._-]*", text) && config::matches("*[!0-9.]*", text);
}

/// Throws `ConfigError` for a pattern that cannot be used.
bool may_name_address(const std::string& entry, const config::WrittenAttribute& attribute) {
  if (jgroups::find_in("match-interface:* match-address:* match-host:*", entry).empty()) {
    return may_name_host(entry);
  }
  try {
    (void)config::Pattern(entry.substr(entry.find(':') + 1));
  } catch (const ConfigError& error) {
    config::fail_at(attribute.where, fmt::format("{}: {}", attribute.name, error.what()));
  }
  return true;
}

void check_addresses(const DraftLayer& layer, StackNotes& notes) {
  if (rank_of(layer) == Rank::as_written) return;
  for (const std::string name : {"bind_addr", "external_addr", "mcast_addr"}) {
    const auto written = layer.attributes.find(name);
    if (written == layer.attributes.end()) continue;
    const std::string& value = written->second.value;
    const auto plausible = [&](const auto& entry) {
      return may_name_address(entry, written->second);
    };
    if (name == "mcast_addr"
            ? may_name_host(value)
            : std::ranges::count_if(config::split_addresses(value), plausible) > 0) {
      continue;
    }
    notes.list_warning("neither an address nor a host name", layer.type->name,
                       fmt::format("{}={}", name, config::excerpt(value)));
  }
}

/// As in JGroups, the addresses that a stack names decide the IP version of those that it does not.
void infer_ip_version(ResolvedStack& stack) {
  const auto is_v6 = [](const std::string& text) {
    return Endpoint::parse(text, 0).value_or(Endpoint{}).family == Endpoint::Family::v6;
  };
  const auto preference = config::find_variable("java.net.preferIPv6Addresses", stack.variables);
  bool v6 = config::lower(preference.value_or("")) == "true";
  for (const auto& [type, attributes] : stack.layers) {
    if (type->rank == Rank::as_written) continue;
    for (const Attribute& row : type->attributes) {
      if (row.type == AttributeType::hosts) {
        v6 |= std::ranges::any_of(attributes.hosts(row.name), is_v6, &HostPort::host);
      } else if (row.name == "external_addr" || row.name == "mcast_addr") {
        v6 |= is_v6(attributes.text(row.name));
      }
    }
  }
  ResolvedLayer& transport = stack.layers.front();
  if (!v6 || transport.type->name == "SHARED_LOOPBACK" ||
      transport.attributes.written("ip_version"))
    return;
  transport.attributes.set("ip_version", std::string("6"), false);
}

void warn_of_unknown_port(DraftStack& draft) {
  if (draft.layers.front().attributes.contains("bind_port")) return;
  if (draft.find("KUBE_PING"))
    draft.notes.warn("KUBE_PING needs the transport's bind_port to start");
  const DraftLayer* ping = draft.find("DNS_PING");
  if (!ping) return;
  const auto type = ping->attributes.find("dns_record_type");
  if (type != ping->attributes.end() && config::lower(type->second.value) == "srv") return;
  draft.notes.warn("without SRV records, DNS_PING needs the transport's bind_port to start");
}

/// JGroups 2.6 took a missing port for 7800, and later releases for any.
void warn_of_unlisted_port(DraftStack& draft) {
  const DraftLayer* tcp = draft.find("TCP");
  const DraftLayer* ping = draft.find("TCPPING");
  if (!tcp || !ping || tcp->attributes.contains("bind_port")) return;
  if (!ping->attributes.contains("initial_hosts")) return;
  draft.notes.warn("TCP has no bind_port, so others cannot find this member by TCPPING");
}

/// JGroups finds a site file on its class path, which is usually the stack's own folder.
void find_site_file(DraftLayer& relay, const std::filesystem::path& folder) {
  const auto file = relay.attributes.find("config");
  if (file == relay.attributes.end() || file->second.value.starts_with('<')) return;
  std::error_code error;
  const std::filesystem::path beside = folder / file->second.value;
  if (exists(beside, error)) file->second.value = beside.string();
}

ResolvedLayer check_layer(const DraftLayer& draft) {
  const LayerType& type = *draft.type;
  const std::string where = draft.where.empty() ? "stack" : draft.where;
  ResolvedLayer layer{draft.type};
  for (const Attribute& row : type.attributes) {
    const auto written = draft.attributes.find(row.name);
    if (written == draft.attributes.end()) {
      if (row.required) {
        config::fail_at(
            where, fmt::format("{} needs {}{}", type.name, row.name, name_lacking(draft.lacking)));
      }
      layer.attributes.set(row.name, config::default_value(row), false);
      continue;
    }
    const config::WrittenAttribute& attribute = written->second;
    try {
      layer.attributes.set(row.name, config::parse_value(row, attribute.value), true);
    } catch (const ConfigError& error) {
      config::fail_at(attribute.where, fmt::format("{}: {}", attribute.name, error.what()));
    }
  }
  try {
    if (type.validate) type.validate(layer.attributes);
  } catch (const ConfigError& error) {
    const bool named = std::string_view(error.what()).starts_with(type.name);
    const std::string cause = error.what() + name_lacking(draft.lacking);
    config::fail_at(where, named ? cause : fmt::format("{}: {}", type.name, cause));
  }
  return layer;
}

ResolvedStack resolve_written(const config::WrittenStack& written, const Registry& registry,
                              const config::Variables& variables) {
  DraftStack draft = translate_stack(written, registry);
  const std::string transport = the_transport(draft, written);
  fit_discovery(draft, transport);
  add_missing_layers(draft, transport, registry);
  add_shared_key(draft, variables, registry);
  put_in_order(draft);
  check_fork_stacks(draft, written.folder, registry, variables);
  if (DraftLayer* relay = draft.find("RELAY2")) find_site_file(*relay, written.folder);

  ResolvedStack stack{
      .registry = registry, .variables = variables, .folder = written.folder.string()};
  for (DraftLayer& layer : draft.layers) {
    fill_from_variables(layer, variables, draft.notes);
    check_addresses(layer, draft.notes);
    stack.layers.push_back(check_layer(layer));
  }
  infer_ip_version(stack);
  warn_of_unlisted_port(draft);
  warn_of_unknown_port(draft);
  stack.notes = draft.notes.lines();
  return stack;
}

/// Throws `ConfigError` for a bridge that could not start, and passes its warnings on.
void check_bridge(const config::WrittenBridge& bridge, ResolvedStack& site) {
  const std::string name = config::excerpt(bridge.cluster);
  try {
    const ResolvedStack stack =
        resolve_written({bridge.layers, site.folder}, site.registry, site.variables);
    if (stack.find(Rank::relay) != nullptr) throw ConfigError("a bridge cannot have RELAY2 itself");
    for (Note note : stack.notes) {
      if (note.severity != Note::Severity::warning) continue;
      note.text += fmt::format(" (in the bridge {})", name);
      site.notes.insert(site.notes.begin(), note);
    }
  } catch (const ConfigError& error) {
    throw ConfigError(fmt::format("RELAY2: bridge {}: {}", name, error.what()));
  }
}

}  // namespace

ResolvedStack resolve_stack(std::string_view text, const Registry& registry,
                            const std::map<std::string, std::string>& variables) {
  const config::WrittenStack written = config::read_stack(text, variables);
  ResolvedStack stack = resolve_written(written, registry, variables);
  for (const config::WrittenBridge& bridge : written.bridges) check_bridge(bridge, stack);
  return stack;
}

}  // namespace covey
