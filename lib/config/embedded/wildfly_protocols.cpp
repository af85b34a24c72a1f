#include "config/embedded/wildfly_protocols.h"

#include <fmt/core.h>

#include <algorithm>

#include "config/embedded/data_sources.h"

namespace covey::config {
namespace {

constexpr std::size_t max_listed_hosts = 4096;

/// What WildFly gives a protocol unless a property says otherwise. Only what decides where packets
/// go is here; as with JGroups' own defaults, unwritten timeouts and sizes are Covey's.
struct WildFlyDefault {
  const char* protocols;
  const char* attribute;
  const char* value;
  int since_schema;
};

constexpr WildFlyDefault wildfly_defaults[] = {
    {"UDP MPING", "ip_ttl", "2", 1},   {"UDP TCP TCP_NIO2 TCPPING KUBE_PING", "port_range", "0", 5},
    {"FD_SOCK", "port_range", "0", 9}, {"FD_SOCK2", "port_range", "0", 10},
    {"FD_SOCK2", "offset", "1", 9},
};

bool is_among(const char* patterns, const std::string& name) {
  return std::ranges::any_of(split(patterns, " "),
                             [&](const std::string& one) { return matches(one.c_str(), name); });
}

[[noreturn]] void refuse_ssl_context(const XmlElement& element) {
  element.fail(
      "Covey takes no TLS from an ssl-context; remove it, and give the transport the "
      "properties tls.keystore_path and tls.truststore_path");
}

}  // namespace

std::vector<WrittenLayer> WildFlyProtocols::read(const XmlElement& stack) {
  stack.refuse_stray_text();
  std::vector<WrittenLayer> layers;
  for (const XmlElement& element : stack.children()) {
    const std::string kind = element.name();
    if (kind == "relay") continue;
    if (kind == "sasl") {
      element.fail("SASL is not supported; use an <auth-protocol> with a shared secret");
    }
    if (!is_among("transport protocol *-protocol", kind)) {
      element.fail(fmt::format("<{}> stands where <protocol> belongs", excerpt(kind)));
    }
    read_protocol(add_layer(layers, reading_.required(element, "type"), element.where()), element);
  }
  return layers;
}

void WildFlyProtocols::read_protocol(WrittenLayer& layer, const XmlElement& element) {
  check_attributes(layer, element);
  read_children(layer, element);
  if (element.has("socket-binding")) bind(layer, element);
  if (element.has("socket-bindings")) list_hosts(layer, element);
  connect_data_source(reading_, layer, reading_.value(element, "data-source"),
                      server_.data_sources);
  add_defaults(layer);
}

void WildFlyProtocols::add_defaults(WrittenLayer& layer) const {
  for (const WildFlyDefault& row : wildfly_defaults) {
    if (server_.jgroups.schema_version() < row.since_schema) continue;
    if (!is_among(row.protocols, bare_name(layer.name))) continue;
    if (find_attribute(layer, row.attribute) != nullptr) continue;
    // An offset would override the port of the socket binding.
    if (row.attribute == std::string_view("offset") && find_attribute(layer, "start_port"))
      continue;
    set_attribute(layer, {row.attribute, row.value, layer.where});
  }
}

void WildFlyProtocols::check_attributes(const WrittenLayer& layer, const XmlElement& element) {
  for (const auto& [name, text] : element.attributes()) {
    if (is_among("type module socket-binding socket-bindings data-source", name)) continue;
    if (name.ends_with("ssl-context")) refuse_ssl_context(element);
    if (name == "key-store" || name == "key-alias") {
      element.fail(
          fmt::format("{} is not supported with a key-store; write <protocol "
                      "type=\"ENCRYPT\"> with the property key_file",
                      excerpt(layer.name)));
    }
    if (!is_among("*-socket-binding statistics-enabled site rack machine shared *-executor "
                  "thread-factory",
                  name)) {
      element.fail(fmt::format("<{}> has no attribute {}; a protocol's own go in <property>",
                               excerpt(element.name()), excerpt(name)));
    }
    reading_.ignore("for WildFly only", layer.name, name);
  }
}

void WildFlyProtocols::read_children(WrittenLayer& layer, const XmlElement& element) {
  element.refuse_stray_text();
  for (const XmlElement& child : element.children()) {
    const std::string kind = child.name();
    if (kind == "property") {
      read_property(layer, child);
    } else if (kind == "plain-token" || kind == "digest-token") {
      const XmlElement secret = child.child("shared-secret-reference");
      if (secret.absent()) child.fail("the token needs a <shared-secret-reference>");
      set_attribute(layer, read_credential(reading_, secret, "auth_value"));
    } else if (kind == "cipher-token") {
      child.fail("AUTH cannot check a cipher-token; use a digest-token, or TLS for certificates");
    } else if (kind == "ssl-context") {
      refuse_ssl_context(child);
    } else if (kind.ends_with("thread-pool")) {
      reading_.ignore("for WildFly only", layer.name, kind);
    } else {
      child.fail(fmt::format("<{}> stands where <property> belongs", excerpt(kind)));
    }
  }
}

void WildFlyProtocols::read_property(WrittenLayer& layer, const XmlElement& property) {
  const std::string name = reading_.required(property, "name");
  if (property.has("value")) {
    property.fail(fmt::format("the value of {} belongs between the tags", excerpt(name)));
  }
  set_attribute(layer, reading_.attribute(property, name, property.text()));
}

/// As in WildFly, a socket binding beats a property.
void WildFlyProtocols::impose(WrittenLayer& layer, const char* name, const std::string& value,
                              const std::string& where) {
  if (value.empty()) return;
  const WrittenAttribute* written = find_attribute(layer, name);
  if (written != nullptr && written->value != value) {
    reading_.ignore("the socket binding decides", layer.name, name);
  }
  set_attribute(layer, {name, value, where});
}

void WildFlyProtocols::bind(WrittenLayer& layer, const XmlElement& element) {
  const SocketBinding binding =
      sockets_.binding(reading_.required(element, "socket-binding"), element);
  const auto put = [&](const char* name, const std::string& value) {
    impose(layer, name, value, binding.where);
  };
  const std::string protocol = bare_name(layer.name);
  const bool transport = element.name() == "transport";
  const bool detector = protocol.starts_with("FD_SOCK");
  if (!transport && !detector && protocol != "MPING") {
    return reading_.ignore("it has no socket of its own", layer.name, "socket-binding");
  }
  if (transport) transport_interface_ = binding.interface;
  if (transport || binding.interface != transport_interface_) {
    put("bind_addr", sockets_.address(binding.interface, element));
  }
  if (transport || detector) {
    put(transport ? "bind_port" : "start_port", binding.port);
    put("external_addr", binding.external_address);
    put("external_port", binding.external_port);
  }
  if (protocol != "UDP" && protocol != "MPING") return;
  put("mcast_addr", binding.multicast_address);
  put("mcast_port", binding.multicast_port);
  if (transport && find_attribute(layer, "mcast_addr") == nullptr) put("ip_mcast", "false");
}

void WildFlyProtocols::list_hosts(WrittenLayer& layer, const XmlElement& element) {
  std::vector<std::string> hosts = split(reading_.required(element, "socket-bindings"), " ");
  if (hosts.size() > max_listed_hosts) element.fail(fmt::format("over {} hosts", max_listed_hosts));
  for (std::string& host : hosts) host = sockets_.destination(host, element);
  impose(layer, "initial_hosts", join(hosts, ","), layer.where);
}

}  // namespace covey::config
