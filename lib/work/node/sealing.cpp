#include "node/sealing.h"

#include <algorithm>

#include "config/text.h"
#include "covey/endpoint.h"
#include "stack/router_transport.h"

namespace covey::node {
namespace {

bool means_loopback(const std::string& host) {
  const auto literal = Endpoint::parse(host, 0);
  const std::string word = config::lower(host);
  return literal ? literal->is_loopback() : word == "localhost" || word == "loopback";
}

bool stays_on_host(const ResolvedLayer& transport) {
  if (transport.type->name == "SHARED_LOOPBACK") return true;
  if (transport.type->name == "TUNNEL") {
    return std::ranges::all_of(transport.attributes.hosts("gossip_router_hosts"), means_loopback,
                               &HostPort::host);
  }
  if (!std::ranges::all_of(routers_beside_tcp(transport), means_loopback, &HostPort::host))
    return false;
  const std::vector<std::string> choices =
      config::split(transport.attributes.text("bind_addr"), ",");
  return !choices.empty() && std::ranges::all_of(choices, means_loopback);
}

bool uses_tls(const ResolvedLayer& transport) {
  const Attributes& attributes = transport.attributes;
  if (transport.type->name != "TCP" && transport.type->name != "TUNNEL") return false;
  return !attributes.text("tls.keystore_path").empty() &&
         (!attributes.written("tls.enabled") || attributes.boolean("tls.enabled"));
}

/// AUTH does not count, since it leaves the traffic readable.
bool is_encrypted(const ResolvedStack& stack) {
  return uses_tls(stack.layers.front()) ||
         std::ranges::any_of(stack.layers, [](const ResolvedLayer& layer) {
           return layer.type->name == "ENCRYPT";
         });
}

}  // namespace

Sealing read_sealing(config::Settings& keys, bool shared_store, config::Variables& variables) {
  keys.reject_if_blank("security.keyFile");
  for (const char* key : {"security.keyFile", "security.extraKeyFile"}) {
    if (keys.text(key).empty()) variables.erase(key);
  }
  if (variables.erase(default_key_variable) > 0) {
    keys.reject(default_key_variable, "Covey has no such setting; did you mean security.keyFile?");
  }
  const bool unsealed = keys.boolean("security.unsealed", false);
  if (keys.has("security.keyFile")) {
    if (unsealed) keys.ignore("security.unsealed", "security.keyFile is set");
    return Sealing::by_key_file;
  }
  if (keys.has("security.extraKeyFile")) {
    keys.reject("security.extraKeyFile", "it needs security.keyFile");
  }
  if (unsealed) return Sealing::declined;
  return shared_store ? Sealing::by_store : Sealing::none_at_hand;
}

void refuse_exposure(config::Settings& keys, const std::string& key, const ResolvedStack& stack) {
  if (is_encrypted(stack) || stays_on_host(stack.layers.front())) return;
  keys.reject(key,
              "other hosts could read and join this channel, and a memory store has no key to seal "
              "it with; set security.keyFile alike on every node, or security.unsealed=true");
}

}  // namespace covey::node
