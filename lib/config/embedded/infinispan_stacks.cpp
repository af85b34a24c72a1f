#include "config/embedded/infinispan_stacks.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>

#include "config/embedded/reading.h"

namespace covey::config {
namespace {

// The built-in stacks have every protocol that `stack.position` may name, but only the attributes
// that have an effect in Covey.

std::string multicast_group(int release) {
  return fmt::format(
      "mcast_addr=${{jgroups.mcast_addr:{}.6.7.8}};"
      "mcast_port=${{jgroups.mcast_port:46655}}",
      release < 14 ? 228 : 239);
}

std::string udp_transport(int release) {
  if (release < 10) {
    return "UDP(mcast_addr=${jgroups.udp.mcast_addr:228.6.7.8};"
           "mcast_port=${jgroups.udp.mcast_port:46655};ip_ttl=${jgroups.ip_ttl:2})";
  }
  return "UDP(bind_addr=${jgroups.bind.address,jgroups.udp.address:SITE_LOCAL};" +
         multicast_group(release) + ";ip_ttl=${jgroups.ip_ttl:2};" +
         (release < 15 ? "bind_port=${jgroups.bind.port,jgroups.udp.port:0})"
                       : "bind_port=${jgroups.bind.port,jgroups.udp.port:7800};"
                         "port_range=${jgroups.port_range:10};ip_mcast=${jgroups.ip_mcast:true})");
}

std::string tcp_transport(int release, bool in_pod) {
  if (release < 10) {
    return fmt::format(
        "TCP(bind_addr=${{jgroups.tcp.address:{}}};"
        "bind_port=${{jgroups.tcp.port:7800}};sock_conn_timeout=300)",
        in_pod ? "match-interface:eth.*" : "127.0.0.1");
  }
  std::string range = in_pod && release >= 11 ? ";port_range=0" : "";
  if (release >= 15) range = fmt::format(";port_range=${{jgroups.port_range:{}}}", in_pod ? 0 : 10);
  return "TCP(bind_addr=${jgroups.bind.address,jgroups.tcp.address:SITE_LOCAL};"
         "bind_port=${jgroups.bind.port,jgroups.tcp.port:7800};sock_conn_timeout=300" +
         range + ")";
}

std::string built_in_transport(const std::string& name, int release) {
  if (name.ends_with("udp")) return udp_transport(release);
  if (name != "tunnel") return tcp_transport(release, name == "kubernetes");
  return "TUNNEL(bind_addr=${jgroups.tunnel.address,jgroups.bind.address:SITE_LOCAL};"
         "gossip_router_hosts=${jgroups.tunnel.hosts};"
         "heartbeat_interval=${jgroups.tunnel.heartbeat.interval:10000};"
         "heartbeat_timeout=${jgroups.tunnel.heartbeat.timeout:30000})";
}

std::string built_in_discovery(const std::string& name, int release) {
  if (name == "udp" || name == "tunnel") return "PING";
  if (name == "tcp") {
    return "MPING(ip_ttl=${jgroups.udp.ip_ttl:2};" +
           (release < 10 ? "mcast_addr=${jgroups.mping.mcast_addr:228.2.4.6};"
                           "mcast_port=${jgroups.mping.mcast_port:43366}"
                         : multicast_group(release)) +
           ")";
  }
  if (name == "kubernetes") {
    return release < 10 ? "kubernetes.KUBE_PING"
                        : "dns.DNS_PING(dns_query=${jgroups.dns.query};"
                          "dns_record_type=${jgroups.dns.record:A})";
  }
  if (name == "ec2") {
    return release < 10
               ? "S3_PING(location=${jgroups.s3.bucket};access_key=${jgroups.s3.access_key};"
                 "secret_access_key=${jgroups.s3.secret_access_key})"
               : "aws.S3_PING(region_name=${jgroups.s3.region_name};"
                 "bucket_name=${jgroups.s3.bucket_name})";
  }
  if (name == "google") return "GOOGLE_PING2";
  if (name == "azure") return "azure.AZURE_PING";
  // Keycloak adds these two, and connects them to its own database.
  if (name == "jdbc-ping" || name == "jdbc-ping-udp") {
    return "JDBC_PING2(connection_url=${env.KC_DB_URL};connection_username=${env.KC_DB_USERNAME};"
           "connection_password=${env.KC_DB_PASSWORD})";
  }
  return {};
}

std::string built_in_detection(const std::string& name, int release) {
  if (release < 14) {
    return std::string(name == "tunnel" ? "" : "FD_SOCK:") +
           "FD_ALL(timeout=10000;interval=2000):VERIFY_SUSPECT(timeout=1000)";
  }
  return std::string(name == "tunnel" ? "" : "FD_SOCK2(offset=${jgroups.fd.port-offset:50000}):") +
         "FD_ALL3:VERIFY_SUSPECT2(timeout=1000)";
}

/// `FD_SOCK` for `FD_SOCK2`, and so on.
std::string without_generation(const std::string& protocol) {
  static const RE2 generation(R"(^NATIVE_|\d$|_NB$)");
  std::string name = bare_name(protocol);
  RE2::GlobalReplace(&name, generation, "");
  return name;
}

/// Takes the attribute off the layer.
std::string take_rule(WrittenLayer& layer, const char* name) {
  const WrittenAttribute* found = find_attribute(layer, name);
  if (found == nullptr) return {};
  if (!found->unset.empty()) {
    fail_at(found->where, fmt::format("{}: {} is not set", name, found->unset));
  }
  std::string value = found->value;
  if (value.empty()) fail_at(found->where, fmt::format("{} is empty", name));
  std::erase_if(layer.attributes, [&](const auto& attribute) { return attribute.name == name; });
  return value;
}

/// With a misspelt rule, a layer that was to be removed would stay.
void refuse_unknown_rules(const WrittenLayer& layer) {
  for (const WrittenAttribute& attribute : layer.attributes) {
    if (!matches("stack[._]*", lower(attribute.name)) &&
        closest(attribute.name, {"stack.combine", "stack.position"}).empty()) {
      continue;
    }
    fail_at(attribute.where,
            fmt::format("unknown attribute {}; did you mean stack.combine or stack.position?",
                        excerpt(attribute.name)));
  }
}

}  // namespace

std::string infinispan_stack(const std::string& name, int release) {
  const std::string discovery = built_in_discovery(name, release);
  if (discovery.empty()) return {};
  return join(
      {built_in_transport(name, release), "RED", discovery,
       "MERGE3(min_interval=10000;max_interval=30000)", built_in_detection(name, release),
       "pbcast.NAKACK2:UNICAST3:pbcast.STABLE",
       "pbcast.GMS(join_timeout=${jgroups.join_timeout:2000})",
       "UFC(max_credits=${jgroups.max_credits:4m})", "MFC(max_credits=${jgroups.max_credits:4m})",
       "FRAG4(frag_size=${jgroups.frag_size:60000})"},
      ":");
}

std::string infinispan_stack_at(const std::string& path, int release) {
  static const RE2 in_jar(
      R"(/?(?:(?:default-configs|org/infinispan/configuration)/default-)?jgroups-(\w+)\.xml)");
  if (release > 6 && path.find("default-") == std::string::npos) return {};
  std::string name;
  if (!RE2::FullMatch(path, in_jar, &name) || built_in_discovery(name, 0).empty()) return {};
  return name;
}

ExtendedStack::ExtendedStack(std::vector<WrittenLayer> base, bool built_in) {
  for (WrittenLayer& layer : base) entries_.push_back({std::move(layer), built_in});
}

void ExtendedStack::combine(WrittenLayer layer) {
  std::string mode = take_rule(layer, "stack.combine");
  const std::string position = take_rule(layer, "stack.position");
  refuse_unknown_rules(layer);
  if (mode.empty()) mode = find(layer.name) == entries_.end() ? "APPEND" : "COMBINE";
  const std::string where = layer.where;
  const bool above = mode == "INSERT_AFTER" || mode == "INSERT_ABOVE";
  if (above || mode == "INSERT_BEFORE" || mode == "INSERT_BELOW") {
    if (position.empty()) fail_at(where, mode + " needs a stack.position");
    return insert(require(position, mode, where) + (above ? 1 : 0), std::move(layer));
  }
  if (mode == "REPLACE") {
    const auto replaced = require(position.empty() ? layer.name : position, mode, where);
    *replaced = {std::move(layer)};
    return;
  }
  if (mode != "APPEND" && mode != "COMBINE" && mode != "REMOVE") {
    fail_at(where, fmt::format("stack.combine is COMBINE, REPLACE, REMOVE, APPEND, INSERT_AFTER, "
                               "INSERT_ABOVE, INSERT_BEFORE or INSERT_BELOW, not {}",
                               excerpt(mode)));
  }
  if (!position.empty()) {
    fail_at(where, "stack.position needs a stack.combine that replaces or inserts");
  }
  if (mode == "APPEND") return insert(entries_.end(), std::move(layer));
  const auto same = require(layer.name, mode, where);
  if (mode == "COMBINE") return merge(*same, std::move(layer));
  entries_.erase(same);
}

std::vector<WrittenLayer> ExtendedStack::layers() const {
  std::vector<WrittenLayer> all;
  all.reserve(entries_.size());
  for (const Entry& entry : entries_) all.push_back(entry.layer);
  return all;
}

ExtendedStack::Position ExtendedStack::find(const std::string& protocol) {
  const auto same = std::ranges::find(entries_, bare_name(protocol),
                                      [](const Entry& one) { return bare_name(one.layer.name); });
  if (same != entries_.end()) return same;
  // A file often has an older schema than the release that runs it, and so names that release's
  // generation of a built-in protocol.
  return std::ranges::find_if(entries_, [family = without_generation(protocol)](const Entry& one) {
    return one.built_in && without_generation(one.layer.name) == family;
  });
}

ExtendedStack::Position ExtendedStack::require(const std::string& protocol, const std::string& mode,
                                               const std::string& where) {
  const auto found = find(protocol);
  if (found != entries_.end()) return found;
  std::vector<std::string> names;
  names.reserve(entries_.size());
  for (const Entry& entry : entries_) names.push_back(excerpt(entry.layer.name));
  fail_at(where, fmt::format("{} needs {} in the stack, which {}", mode, excerpt(protocol),
                             names.empty() ? "extends none" : "has " + join(names)));
}

void ExtendedStack::insert(Position before, WrittenLayer layer) {
  if (entries_.size() == max_layers) {
    fail_at(layer.where, fmt::format("over {} protocols", max_layers));
  }
  entries_.insert(before, {std::move(layer)});
}

void ExtendedStack::merge(Entry& base, WrittenLayer layer) {
  // FD_SOCK has no offset, and FD_SOCK2's would override its start_port.
  if (bare_name(layer.name) == "FD_SOCK" && base.layer.name == "FD_SOCK2") {
    base.layer.attributes.clear();
  }
  base.layer.name = layer.name;
  base.layer.where = layer.where;
  for (WrittenAttribute& attribute : layer.attributes) {
    set_attribute(base.layer, std::move(attribute));
  }
}

}  // namespace covey::config
