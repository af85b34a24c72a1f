#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "config/text.h"
#include "config/values.h"
#include "covey/error.h"
#include "stack/resolve/draft.h"
#include "stack/resolve/jgroups_names.h"

namespace covey {
namespace {

using config::WrittenAttribute;

std::optional<WrittenAttribute> take_attribute(WrittenAttributes& attributes, const char* name) {
  auto node = attributes.extract(name);
  return node ? std::optional(std::move(node.mapped())) : std::nullopt;
}

std::int64_t number_in(const WrittenAttribute& attribute, AttributeType type, std::int64_t least) {
  try {
    return std::get<std::int64_t>(
        config::parse_value({.type = type, .min = double(least)}, attribute.value));
  } catch (const ConfigError& error) {
    config::fail_at(attribute.where, fmt::format("{}: {}", attribute.name, error.what()));
  }
}

void end_port_to_range(WrittenAttributes& attributes) {
  auto end = take_attribute(attributes, "end_port");
  if (!end || number_in(*end, AttributeType::integer, 0) == 0) return;
  auto start = attributes.find("start_port");
  if (start == attributes.end()) start = attributes.find("bind_port");
  if (start == attributes.end()) config::fail_at(end->where, end->name + " needs a start_port");
  const std::int64_t first = number_in(start->second, AttributeType::integer, 0);
  end->value = std::to_string(number_in(*end, AttributeType::integer, first) - first);
  attributes.try_emplace("port_range", *end);
}

void host_and_port_to_list(WrittenAttributes& attributes, const char* host_name,
                           const char* port_name, const char* list_name) {
  auto host = take_attribute(attributes, host_name);
  const auto port = take_attribute(attributes, port_name);
  if (!host && port)
    config::fail_at(port->where, fmt::format("{} needs {}", port->name, host_name));
  if (!host) return;
  host->value += fmt::format("[{}]", port ? port->value : "12001");
  const auto [list, added] = attributes.try_emplace(list_name, *host);
  if (!added) list->second.value += "," + host->value;
}

/// The S3_PING of JGroups 3 and 4 names its server in three attributes.
void host_to_endpoint(WrittenAttributes& attributes) {
  auto host = take_attribute(attributes, "host");
  const auto port = take_attribute(attributes, "port");
  if (!host && port) config::fail_at(port->where, port->name + " needs host");
  if (!host) return;
  const auto tls = take_attribute(attributes, "use_ssl");
  const bool plain = tls && config::lower(tls->value) == "false";
  host->value = fmt::format("{}://{}", plain ? "http" : "https", host->value);
  if (port && number_in(*port, AttributeType::integer, 0) != 0) host->value += ":" + port->value;
  if (!attributes.try_emplace("endpoint", *host).second) {
    config::fail_at(host->where, host->name + " and endpoint both name the server; keep one");
  }
}

/// FD's timeout is the wait for one heartbeat, whereas FD_ALL's is the whole silence before a
/// suspicion.
void tries_to_silence(WrittenAttributes& attributes) {
  auto tries = take_attribute(attributes, "max_tries");
  if (auto missed = take_attribute(attributes, "max_missed_hbs")) tries = missed;
  auto timeout = take_attribute(attributes, "timeout");
  if (!tries && !timeout) return;
  const std::int64_t period = timeout ? number_in(*timeout, AttributeType::duration, 1) : 3000;
  const std::int64_t count = tries ? number_in(*tries, AttributeType::integer, 0) : 2;
  const std::int64_t silence = period * std::max<std::int64_t>(count, 1);
  WrittenAttribute derived = timeout ? *timeout : *tries;
  derived.value = std::to_string(silence);
  attributes["timeout"] = derived;
}

void require_shared_secret(const WrittenAttributes& attributes) {
  const auto token = attributes.find("auth_class");
  if (token == attributes.end()) return;
  const std::string& name = token->second.value;
  if (jgroups::find_in("*SimpleToken *MD5Token *ChallengeResponseToken", name).empty()) {
    config::fail_at(token->second.where,
                    fmt::format("AUTH cannot check a {}; use AUTH(auth_value=SECRET) or "
                                "AUTH(key_file=PATH), or TLS for certificates",
                                config::excerpt(name)));
  }
}

}  // namespace

void modernise_attributes(const std::string& family, WrittenAttributes& attributes) {
  if (family == "TCP" || family == "UDP") end_port_to_range(attributes);
  if (family == "TUNNEL") {
    host_and_port_to_list(attributes, "router_host", "router_port", "gossip_router_hosts");
  }
  if (family == "PING") {
    host_and_port_to_list(attributes, "gossip_host", "gossip_port", "gossip_hosts");
  }
  if (family == "S3_PING") host_to_endpoint(attributes);
  if (family == "FD") tries_to_silence(attributes);
  if (family == "AUTH") require_shared_secret(attributes);
  // To STABLE, zero means that no amount of bytes starts a round.
  if (const auto limit = attributes.find("max_bytes");
      family == "STABLE" && limit != attributes.end() &&
      number_in(limit->second, AttributeType::size, 0) == 0) {
    attributes.erase(limit);
  }
}

}  // namespace covey
