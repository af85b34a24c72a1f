#include <arpa/inet.h>
#include <fmt/core.h>

#include <algorithm>

#include "config/pattern.h"
#include "config/text.h"
#include "covey/endpoint.h"
#include "node/start_checks.h"

namespace covey::tool {
namespace {

/// Tells from its form alone that the text is neither an address nor a host's name.
bool is_malformed_host(const std::string& text) {
  for (const char* form : {"match-interface:", "match-address:", "match-host:"}) {
    if (text.starts_with(form)) return false;
  }
  // A port, brackets or a prefix length. An IPv6 address may have a zone after it.
  if (text.find_first_of(":[/") != std::string::npos)
    return !Endpoint::parse(text.substr(0, text.find('%')), 0);
  in_addr unused{};
  const bool numeric = text.find_first_not_of("0123456789.") == std::string::npos;
  return numeric ? inet_aton(text.c_str(), &unused) == 0
                 : std::ranges::any_of(text, config::is_space);
}

/// A member gives its bound address to the others, so it must be the address of one interface.
bool cannot_be_bound(const std::string& text) {
  const auto address = Endpoint::parse(text, 0);
  if (!address) return is_malformed_host(text);
  return address->is_multicast() || address->address == Endpoint().address;
}

/// Returns the value of an address attribute, or nothing if the layer has none or does not use it.
std::string address_in(const ResolvedLayer& layer, const std::string& name) {
  const bool has = std::ranges::count(layer.type->attributes, name, &Attribute::name) > 0;
  if (!has || !layer.attributes.written(name)) return {};
  const bool unused =
      name == "mcast_addr" && layer.type->name == "UDP" && !layer.attributes.boolean("ip_mcast");
  return unused ? "" : layer.attributes.text(name);
}

/// An address attribute may list alternatives, and is wrong only if all of them are.
template <typename Predicate>
bool all_alternatives(const std::string& list, Predicate wrong) {
  return !list.empty() && std::ranges::all_of(config::split_addresses(list), wrong);
}

void check_layer_addresses(config::Settings& keys, const ChannelStack& channel,
                           const ResolvedLayer& layer) {
  std::string bind_addr = address_in(layer, "bind_addr");
  if (all_alternatives(bind_addr, cannot_be_bound)) {
    keys.reject(channel.key_or("node.host"),
                fmt::format("bind_addr={} cannot be an address of this host's interfaces",
                            config::excerpt(bind_addr)));
  }
  if (bind_addr.empty()) bind_addr = address_in(channel.stack.layers.front(), "bind_addr");
  const auto bound = Endpoint::parse(bind_addr, 0);
  const auto unusable = [&](const std::string& text) {
    const auto address = Endpoint::parse(text, 0);
    return address ? bound && address->family != bound->family : is_malformed_host(text);
  };
  for (const std::string name : {"external_addr", "mcast_addr"}) {
    const std::string value = address_in(layer, name);
    if (!all_alternatives(value, unusable)) continue;
    keys.reject(channel.key_or(name == "mcast_addr" ? "node.host" : "node.externalHost"),
                fmt::format("{}={} is not an address of the same IP version as bind_addr", name,
                            config::excerpt(value)));
  }
}

}  // namespace

void check_addresses(config::Settings& keys, const node::AdminOptions& admin,
                     const std::vector<ChannelStack>& channels) {
  if (is_malformed_host(admin.host)) {
    keys.reject("admin.host", "it is neither an address nor a host name");
  }
  for (const ChannelStack& channel : channels) {
    for (const ResolvedLayer& layer : channel.stack.layers) {
      if (layer.type->rank != Rank::as_written) check_layer_addresses(keys, channel, layer);
    }
  }
}

}  // namespace covey::tool
