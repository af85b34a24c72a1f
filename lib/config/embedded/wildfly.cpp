#include <fmt/core.h>

#include <algorithm>

#include "config/embedded/readers.h"
#include "config/embedded/wildfly_expressions.h"
#include "config/embedded/wildfly_protocols.h"

namespace covey::config {
namespace {

/// The channels and stacks of a `jgroups` subsystem.
class JGroupsSubsystem {
 public:
  JGroupsSubsystem(Reading& reading, const XmlElement& root, const WildFlyServer& server)
      : reading_(reading), server_(server), protocols_(reading, root, server) {
    // Before schema 3 the stacks stand directly in the subsystem, and there are no channels.
    const XmlElement list = server.jgroups.child("stacks");
    stacks_ = reading.by_name((list.absent() ? server.jgroups : list).children("stack"));
    channels_ = reading.by_name(server.jgroups.child("channels").children("channel"));
  }

  std::vector<WrittenLayer> read() {
    const XmlElement stack = stack_named(choose(), server_.jgroups);
    std::vector<WrittenLayer> layers = protocols_.read(stack);
    for (const XmlElement& relay : stack.children("relay")) {
      read_relay(add_layer(layers, "relay.RELAY2", relay.where()), relay);
    }
    return layers;
  }

 private:
  std::string choose() {
    std::string channel = server_.stack;
    if (!channel.empty() && (stacks_.contains(channel) || !channels_.contains(channel))) {
      return channel;
    }
    if (channel.empty()) channel = reading_.value(server_.jgroups.child("channels"), "default");
    if (channel.empty()) {
      std::string name = default_stack();
      reading_.note("Stack: " + excerpt(name));
      return name;
    }
    const XmlElement element = channel_named(channel, server_.jgroups);
    std::string name = stack_of(element);
    reading_.note(fmt::format("Stack: {}, of the channel {}", excerpt(name), excerpt(channel)));
    if (element.has("cluster")) {
      reading_.ignore("the program names the cluster and the member", "channel", "cluster");
    }
    for (const XmlElement& fork : element.children("fork")) check_fork(fork);
    return name;
  }

  std::string default_stack() {
    std::string name = reading_.value(server_.jgroups.child("stacks"), "default");
    if (name.empty()) name = reading_.value(server_.jgroups, "default-stack");
    if (!name.empty()) return name;
    if (stacks_.size() == 1) return stacks_.begin()->first;
    server_.jgroups.fail(fmt::format("no stack is the default; write FILE#NAME with one of {}",
                                     list_names(stacks_)));
  }

  std::string stack_of(const XmlElement& channel) {
    return channel.has("stack") ? reading_.required(channel, "stack") : default_stack();
  }

  XmlElement stack_named(const std::string& name, const XmlElement& user) const {
    if (stacks_.contains(name)) return stacks_.at(name);
    user.fail(
        fmt::format("no stack is named {}; there are {}", excerpt(name), list_names(stacks_)));
  }

  XmlElement channel_named(const std::string& name, const XmlElement& user) const {
    if (channels_.contains(name)) return channels_.at(name);
    user.fail(
        fmt::format("no channel is named {}; there are {}", excerpt(name), list_names(channels_)));
  }

  void check_fork(const XmlElement& fork) {
    for (const XmlElement& protocol : fork.children()) {
      const std::string type = reading_.required(protocol, "type");
      if (!is_security_protocol(type)) continue;
      protocol.fail(fmt::format("{} in a fork is not supported; have it in the channel's stack",
                                excerpt(type)));
    }
    reading_.ignore("a program opens its own forks", "fork", reading_.value(fork, "name"));
  }

  void read_relay(WrittenLayer& layer, const XmlElement& relay) {
    std::vector<SiteBridge> bridges;
    for (const XmlElement& child : relay.children()) {
      if (child.name() == "property") {
        protocols_.read_property(layer, child);
      } else if (child.name() == "remote-site") {
        add_bridge(bridges, child);
      } else {
        child.fail(fmt::format("<{}> stands where <remote-site> belongs", excerpt(child.name())));
      }
    }
    const std::string site = reading_.required(relay, "site");
    set_attribute(layer, {"site", site, layer.where});
    add_bridges(reading_, layer, site, std::move(bridges),
                reading_.by_name(relay.children("remote-site")));
  }

  /// Remote sites that name the same cluster share a bridge.
  void add_bridge(std::vector<SiteBridge>& bridges, const XmlElement& site) {
    std::string cluster;
    std::string stack;
    if (site.has("stack")) {
      stack = reading_.required(site, "stack");
      cluster = reading_.required(site, "cluster");
    } else {
      const std::string name = reading_.required(site, "channel");
      const XmlElement channel = channel_named(name, site);
      stack = stack_of(channel);
      cluster = reading_.value(channel, "cluster", name);
    }
    const std::string selector = server_.scope + stack;
    if (const auto same = std::ranges::find(bridges, cluster, &SiteBridge::cluster);
        same != bridges.end()) {
      if (same->selector == selector) return;
      site.fail(fmt::format("the cluster {} is reached through two stacks", excerpt(cluster)));
    }
    if (bridges.size() == max_site_bridges) {
      site.fail(fmt::format("over {} bridges at one site", max_site_bridges));
    }
    const XmlElement element = stack_named(stack, site);
    if (!element.child("relay").absent()) {
      site.fail(fmt::format("the bridge's stack {} has a relay itself", excerpt(stack)));
    }
    bridges.push_back({cluster, selector, protocols_.read(element)});
  }

  Reading& reading_;
  const WildFlyServer& server_;
  WildFlyProtocols protocols_;
  ElementsByName stacks_;
  ElementsByName channels_;
};

}  // namespace

bool is_wildfly(const XmlElement& root) {
  return root.name() == "server" || root.name() == "domain" || root.name() == "subsystem";
}

WrittenStack read_wildfly(const XmlFile& file, const StackSource& source,
                          const Variables& variables) {
  WildFlyExpressions expressions(variables);
  Reading reading(source, [&](std::string_view text) { return expressions.expand(text); });
  expressions.define(file.root());
  const WildFlyServer server = find_server(reading, file.root());
  expressions.define(server.server_group);
  std::vector<WrittenLayer> layers = JGroupsSubsystem(reading, file.root(), server).read();
  for (const std::string& name : expressions.overridden()) {
    reading.warn(
        fmt::format("the file's <system-properties> set {}, so the value that was given "
                    "for it is not used",
                    excerpt(name)));
  }
  WrittenStack stack = std::move(reading.result());
  stack.layers = std::move(layers);
  stack.variables.insert(expressions.asked().begin(), expressions.asked().end());
  return stack;
}

}  // namespace covey::config
