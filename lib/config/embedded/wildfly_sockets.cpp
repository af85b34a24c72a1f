#include "config/embedded/wildfly_sockets.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <array>

#include "config/values.h"
#include "covey/error.h"

namespace covey::config {
namespace {

constexpr int highest_port = 65535;

/// A pattern for the addresses of an IPv4 subnet, or an empty string.
std::string subnet_pattern(const std::string& subnet) {
  static const RE2 form(R"((\d{1,3})\.(\d{1,3})\.(\d{1,3})\.(\d{1,3})/([12]?\d|3[012]))");
  std::array<int, 4> bytes{};
  int bits = 0;
  if (!RE2::FullMatch(subnet, form, bytes.data(), &bytes[1], &bytes[2], &bytes[3], &bits))
    return {};
  std::vector<std::string> parts;
  for (const int byte : bytes) {
    const int count = 1 << (8 - std::clamp(bits, 0, 8));
    std::vector<std::string> values;
    values.reserve(count);
    for (int i = 0; i < count; ++i) values.push_back(std::to_string(byte / count * count + i));
    parts.push_back(bits <= 0 ? R"(\d+)" : count == 1 ? values[0] : "(" + join(values, "|") + ")");
    bits -= 8;
  }
  return join(parts, R"(\.)");
}

const XmlElement& find_binding(const ElementsByName& all, const std::string& name,
                               const XmlElement& user) {
  if (const auto found = all.find(name); found != all.end()) return found->second;
  user.fail(fmt::format("the socket binding {} is not in this file{}", excerpt(name),
                        all.empty() ? "; give Covey the server's whole file" : ""));
}

}  // namespace

WildFlySockets::WildFlySockets(Reading& reading, const XmlElement& root,
                               const WildFlyServer& server)
    : reading_(reading), group_reference_(server.server_group.child("socket-binding-group")) {
  const XmlElement top = root.name() == "subsystem" ? root.file->document() : root;
  interfaces_ = reading.by_name(top.child("interfaces").children("interface"));
  if (!server.binding_groups.empty()) own_group_ = server.binding_groups.front();
  for (const XmlElement& group : server.binding_groups) {
    bindings_.merge(reading.by_name(group.children("socket-binding")));
    outbound_.merge(reading.by_name(group.children("outbound-socket-binding")));
  }
}

int WildFlySockets::number(const XmlElement& element, const char* name, int least) {
  const std::string text = reading_.value(element, name, "0");
  try {
    const Attribute row{.type = AttributeType::integer, .min = double(least), .max = highest_port};
    return static_cast<int>(std::get<std::int64_t>(parse_value(row, text)));
  } catch (const ConfigError& error) {
    element.fail(fmt::format("{}: {}", name, error.what()));
  }
}

int WildFlySockets::port_of(const XmlElement& binding) {
  const int port = number(binding, "port", 0);
  if (port == 0 || lower(reading_.value(binding, "fixed-port")) == "true") return port;
  const XmlElement& group = group_reference_.has("port-offset") ? group_reference_ : own_group_;
  const int moved = port + number(group, "port-offset", -highest_port);
  if (moved < 1 || moved > highest_port) {
    binding.fail(fmt::format("with the port-offset the port is {}, which does not exist", moved));
  }
  return moved;
}

SocketBinding WildFlySockets::binding(const std::string& name, const XmlElement& user) {
  const XmlElement& element = find_binding(bindings_, name, user);
  SocketBinding found{.where = element.where(), .port = std::to_string(port_of(element))};
  found.interface = reading_.value(element, "interface");
  for (const XmlElement& group : {group_reference_, own_group_}) {
    if (found.interface.empty()) found.interface = reading_.value(group, "default-interface");
  }
  found.multicast_address = reading_.value(element, "multicast-address");
  found.multicast_port = reading_.value(element, "multicast-port");
  // JGroups has one outside address, so WildFly gives it the first.
  if (const XmlElement mapping = element.child("client-mapping"); !mapping.absent()) {
    found.external_address = reading_.required(mapping, "destination-address");
    found.external_port = reading_.value(mapping, "destination-port");
  }
  return found;
}

std::string WildFlySockets::destination(const std::string& name, const XmlElement& user) {
  const XmlElement& element = find_binding(outbound_, name, user);
  if (const XmlElement remote = element.child("remote-destination"); !remote.absent()) {
    const std::string host = reading_.required(remote, "host");
    const bool bracketed = host.starts_with('[') && host.ends_with(']');
    return fmt::format("{}[{}]", bracketed ? host.substr(1, host.size() - 2) : host,
                       reading_.required(remote, "port"));
  }
  const XmlElement local = element.child("local-destination");
  if (local.absent()) element.fail(excerpt(name) + " has no destination");
  // In a list of hosts, localhost also stands for the member's own address.
  return fmt::format("localhost[{}]",
                     binding(reading_.required(local, "socket-binding-ref"), local).port);
}

std::string WildFlySockets::address(const std::string& interface, const XmlElement& user) {
  const auto found = interfaces_.find(interface);
  if (found == interfaces_.end() || found->second.children().empty()) {
    return address_by_variable(interface, user);
  }
  std::vector<XmlElement> criteria = found->second.children();
  std::erase_if(criteria, [](const XmlElement& one) { return one.name() == "up"; });
  std::string address = criteria.size() == 1 ? address_from(criteria[0]) : "";
  if ((address == "0.0.0.0" || address == "::") && warned_.insert(interface).second) {
    reading_.warn(
        fmt::format("the interface {} stands for every address, but a member needs one to start",
                    excerpt(interface)));
  }
  if (!address.empty()) return address;
  found->second.fail(
      fmt::format("Covey cannot choose an address as the interface {} does; give it one "
                  "<inet-address>, <nic>, <nic-match> or <subnet-match>",
                  excerpt(interface)));
}

std::string WildFlySockets::address_from(const XmlElement& criterion) {
  static const std::map<std::string, std::string> keywords{
      {"any-address", "0.0.0.0"},          {"any-ipv4-address", "0.0.0.0"},
      {"any-ipv6-address", "::"},          {"loopback", "LOOPBACK"},
      {"public-address", "GLOBAL"},        {"site-local-address", "SITE_LOCAL"},
      {"link-local-address", "LINK_LOCAL"}};
  const std::string kind = criterion.name();
  if (keywords.contains(kind)) return keywords.at(kind);
  if (kind == "inet-address" || kind == "loopback-address") {
    return reading_.required(criterion, "value");
  }
  if (kind == "nic")
    return "match-interface:" + RE2::QuoteMeta(reading_.required(criterion, "name"));
  if (kind == "nic-match") return "match-interface:" + reading_.required(criterion, "pattern");
  if (kind != "subnet-match") return {};
  const std::string pattern = subnet_pattern(reading_.required(criterion, "value"));
  return pattern.empty() ? "" : "match-address:" + pattern;
}

/// A domain leaves the addresses to each host's own file. This is what WildFly ships in that.
std::string WildFlySockets::address_by_variable(const std::string& interface,
                                                const XmlElement& user) {
  const bool main = interface == "public" || interface.empty();
  const std::string variable = main ? "jboss.bind.address" : "jboss.bind.address." + interface;
  std::string address = reading_.fill(user, "interface", "${" + variable + ":}");
  if (!address.empty()) return address;
  if (warned_.insert(interface).second) {
    reading_.warn(
        fmt::format("this file gives no address for the interface {}, so 127.0.0.1 is "
                    "used; set {}",
                    excerpt(interface), excerpt(variable)));
  }
  return "127.0.0.1";
}

}  // namespace covey::config
