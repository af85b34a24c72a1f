#include <fmt/core.h>

#include <algorithm>
#include <climits>
#include <deque>
#include <set>

#include "config/embedded/data_sources.h"
#include "config/embedded/infinispan_stacks.h"
#include "config/embedded/readers.h"
#include "config/embedded/reading.h"

namespace covey::config {
namespace {

constexpr std::size_t max_extends = 16;
constexpr std::size_t max_xincludes = 256;
constexpr std::size_t max_remote_sites = 64;

bool is_one_stack(const XmlElement& root) {
  return root.name() == "stack" || (lower(root.name()) == "config" && root.has("extends"));
}

/// Only the form of the element is looked at, since its variables need not be set.
bool asks_for_security(const XmlElement& protocol) {
  const auto is_tls = [](const auto& attribute) { return attribute.first.starts_with("tls"); };
  return is_security_protocol(protocol.name()) ||
         std::ranges::any_of(protocol.attributes(), is_tls);
}

class InfinispanReader {
 public:
  InfinispanReader(const XmlFile& file, const StackSource& source, const Variables& variables)
      : root_(file.root()),
        variables_(variables),
        reading_(source, [&](std::string_view text) { return expand_variables(text, variables); }),
        release_(root_.xml_namespace().starts_with("urn:infinispan:") ? root_.schema_version()
                                                                      : INT_MAX) {}

  WrittenStack read() {
    gather(root_.file->document());
    for (const XmlElement& transport : transports_) check_transport(transport);
    Stack stack = choose();
    std::vector<WrittenLayer> layers = finish(stack);
    link_sites(layers, stack.sites);
    if (keycloak_) warn_of_keycloak_tls(layers);
    reading_.result().layers = std::move(layers);
    return std::move(reading_.result());
  }

 private:
  /// Each `<remote-site>` by its name.
  using Sites = ElementsByName;
  struct Stack {
    ExtendedStack protocols;
    Sites sites;
  };

  /// With each XInclude replaced by the root of its file.
  std::vector<XmlElement> children_of(const XmlElement& parent) {
    std::vector<XmlElement> children = parent.children();
    for (XmlElement& child : children) {
      while (child.name() == "include" && child.has("href")) {
        child = load(child, reading_.required(child, "href"));
      }
    }
    return children;
  }

  /// The root of a file that `element` names.
  XmlElement load(const XmlElement& element, const std::string& name) {
    if (included_.size() == max_xincludes) {
      element.fail(fmt::format("over {} includes; do they form a loop?", max_xincludes));
    }
    return included_.emplace_back(locate(element, name)).root();
  }

  static std::filesystem::path locate(const XmlElement& element, const std::string& name) {
    if (const auto path = element.file->find(name)) return *path;
    const bool jgroups_own = name == "udp.xml" || name == "tcp.xml";
    element.fail(fmt::format(
        "{} is neither beside this file nor in the working directory; copy it there{}",
        excerpt(name),
        jgroups_own ? ", or in place of JGroups' own, use the preset " + name.substr(0, 3) : ""));
  }

  /// Finds the stacks, transports and data sources.
  void gather(const XmlElement& document) {
    static const std::set<std::string> containers{
        "infinispan", "jgroups", "stacks", "global", "cache-container", "server", "data-sources"};
    std::vector<XmlElement> stacks;
    for (std::deque<XmlElement> parents{document}; !parents.empty(); parents.pop_front()) {
      for (const XmlElement& element : children_of(parents.front())) {
        const std::string name = element.name();
        if (containers.contains(name)) {
          check_container(element);
          parents.push_back(element);
        } else if (name == "stack-file" || is_one_stack(element)) {
          stacks.push_back(element);
        } else if (name == "transport") {
          transports_.push_back(element);
        } else if (name == "data-source") {
          data_sources_.push_back(element);
        } else if (parents.front().name() == "jgroups" || parents.front().name() == "stacks") {
          element.fail(fmt::format("<{}> stands where <stack> belongs", excerpt(name)));
        }
      }
    }
    if (stacks.size() == 1 && is_one_stack(root_)) {
      stacks_[reading_.value(root_, "name", "without a name")] = root_;
    } else {
      stacks_ = reading_.by_name(stacks);
    }
  }

  void check_container(const XmlElement& element) {
    if (element.name() == "jgroups") check_class(element, "transport");
    keycloak_ |= element.name() == "cache-container" &&
                 std::string_view(element.node.attribute("name").value()) == "keycloak";
  }

  void warn_of_keycloak_tls(const std::vector<WrittenLayer>& layers) {
    const auto encrypts = [](const WrittenLayer& layer) {
      return layer.name.ends_with("ENCRYPT") ||
             find_attribute(layer, "tls.keystore_path") != nullptr;
    };
    if (variables_.contains("security.keyFile") || std::ranges::any_of(layers, encrypts)) return;
    reading_.warn(
        "Keycloak can encrypt its traffic by options that are not in this file; if it did, set "
        "security.keyFile");
  }

  void check_class(const XmlElement& element, const char* attribute) {
    const std::string name = reading_.value(element, attribute, "JGroupsTransport");
    if (bare_name(name) == "JGroupsTransport") return;
    element.fail(fmt::format("Covey cannot run the transport class {}", excerpt(name)));
  }

  void check_transport(const XmlElement& transport) {
    check_class(transport, "transportClass");
    for (const auto& [written, text] : transport.attributes()) {
      const std::string name = without_prefix(written);
      if (name == "security-realm") {
        transport.fail(
            "Covey takes no TLS from a security-realm; remove it, and write "
            "tls.keystore_path and tls.truststore_path on the stack's TCP");
      } else if (name == "data-source") {
        data_source_ = reading_.fill(transport, name, text);
      } else if (name == "cluster" || name == "clusterName" || name == "node-name") {
        reading_.ignore("the program names the cluster and the member", "transport", name);
      } else if (name != "stack" && name != "transportClass") {
        reading_.ignore("for Infinispan's caches", "transport", name);
      }
    }
    for (const XmlElement& parent : {transport, transport.child("properties")}) {
      for (const XmlElement& property : parent.children("property")) check_property(property);
    }
  }

  /// Before release 7, only these properties named a stack.
  void check_property(const XmlElement& property) {
    const std::string name = reading_.required(property, "name");
    if (name == "configurationFile") {
      const std::string path = property.has("value")
                                   ? reading_.required(property, "value")
                                   : reading_.fill(property, name, property.text());
      configuration_files_.try_emplace(path, property);
    } else if (name.starts_with("configuration") || name.starts_with("channel") ||
               name == "socketFactory" || name == "dataSource") {
      property.fail(
          fmt::format("the transport's property {} is not supported; name a stack or a "
                      "configurationFile",
                      excerpt(name)));
    } else {
      reading_.ignore("for Infinispan's caches", "transport", name);
    }
  }

  Stack choose() {
    if (const std::string& name = reading_.source().selector; !name.empty()) {
      return build(name, root_);
    }
    ElementsByName named = configuration_files_;
    for (const XmlElement& transport : transports_) {
      const std::string name = reading_.value(transport, "stack");
      if (!name.empty()) named.try_emplace(name, transport);
    }
    // A part that was copied from a file has no transport to name its stack.
    if (root_.name() != "infinispan" && transports_.empty()) named = stacks_;
    if (named.empty()) return default_stack();
    const auto& [name, element] = *named.begin();
    if (named.size() > 1) {
      element.fail(fmt::format("there are several stacks to choose from: {}; write FILE#NAME",
                               list_names(named)));
    }
    reading_.note("Stack: " + excerpt(name));
    return configuration_files_.empty() ? build(name, element) : Stack{from_file(element, name)};
  }

  bool is_secured(XmlElement stack) {
    if (stack.name() == "stack-file") {
      const std::string path = reading_.required(stack, "path");
      if (!stack.file->find(path)) return false;
      stack = load(stack, path);
    }
    return std::ranges::any_of(children_of(stack), asks_for_security);
  }

  Stack default_stack() {
    for (const auto& [name, stack] : stacks_) {
      if (!is_secured(stack)) continue;
      stack.fail(
          fmt::format("the stack {0} is secured, but no transport names it; write FILE#{0}, "
                      "or FILE#udp for Infinispan's default",
                      excerpt(name)));
    }
    if (!stacks_.empty()) {
      reading_.warn(
          fmt::format("no transport names a stack, so these are not used: {}; to use "
                      "one, write FILE#NAME",
                      list_names(stacks_)));
    }
    if (keycloak_) {
      reading_.warn(
          "Keycloak may have used another stack, by its option cache-stack or by default; if so, "
          "write FILE#NAME, such as FILE#jdbc-ping");
    }
    reading_.note("Stack: udp, Infinispan's default");
    return {built_in("udp")};
  }

  ExtendedStack built_in(const std::string& name) const {
    const std::string where =
        fmt::format("{}: the built-in stack {}", reading_.source().shown(), name);
    std::vector<WrittenLayer> layers =
        parse_property_string(infinispan_stack(name, release_), where, variables_);
    // A column in a text that the user has never seen would not help.
    for (WrittenLayer& layer : layers) {
      layer.where = where;
      for (WrittenAttribute& attribute : layer.attributes) attribute.where = where;
    }
    return {std::move(layers), true};
  }

  ExtendedStack from_file(const XmlElement& element, const std::string& path) {
    const std::string name = infinispan_stack_at(path, release_);
    if (name.empty() || element.file->find(path)) {
      return {read_config_element(XmlFile(locate(element, path)), variables_), false};
    }
    if (path.find("default-") != std::string::npos) {
      reading_.note(fmt::format("{} is Infinispan's built-in stack {}", path, name));
    } else {
      // Users give their own files these short names too.
      reading_.warn(
          fmt::format("no file {} was found, so Infinispan's own stack {} is used", path, name));
    }
    return built_in(name);
  }

  /// `user` is the element that names the stack.
  Stack build(std::string name, XmlElement user) {
    std::vector<XmlElement> chain;
    Stack stack;
    while (!name.empty()) {
      const auto own = stacks_.find(name);
      // A stack may take the name of the built-in one that it extends.
      if (own == stacks_.end() || (!chain.empty() && own->second.node == user.node)) {
        if (infinispan_stack(name, release_).empty()) refuse_unknown(name, user);
        stack.protocols = built_in(name);
        break;
      }
      user = own->second;
      if (user.name() == "stack-file") {
        stack.protocols = from_file(user, reading_.required(user, "path"));
        break;
      }
      if (chain.size() == max_extends) {
        user.fail(
            fmt::format("stacks extend each other in a circle, or over {} deep", max_extends));
      }
      chain.push_back(user);
      name = user.has("extends") ? reading_.required(user, "extends") : "";
    }
    std::for_each(chain.rbegin(), chain.rend(), [&](const auto& one) { extend(stack, one); });
    return stack;
  }

  [[noreturn]] void refuse_unknown(const std::string& name, const XmlElement& user) const {
    user.fail(fmt::format("no stack is named {}; this file has {}, and built in are {}",
                          excerpt(name), list_names(stacks_), infinispan_stack_names));
  }

  void extend(Stack& stack, const XmlElement& element) {
    for (const auto& [name, text] : element.attributes()) {
      if (name == "name" || name == "extends") continue;
      element.fail(fmt::format("a stack has a name and extends, but no {}", excerpt(name)));
    }
    element.refuse_stray_text();
    for (const XmlElement& child : children_of(element)) {
      if (child.name() != "remote-sites") {
        stack.protocols.combine(read_protocol(child));
        continue;
      }
      Sites sites = reading_.by_name(child.children("remote-site"));
      sites.merge(stack.sites);
      if (sites.size() > max_remote_sites)
        child.fail(fmt::format("over {} sites", max_remote_sites));
      stack.sites = std::move(sites);
    }
  }

  WrittenLayer read_protocol(const XmlElement& element) {
    WrittenLayer layer{element.name(), element.where()};
    if (!element.children().empty()) {
      refuse_pasted({layer});
      element.fail(excerpt(layer.name) + " takes attributes, not nested elements");
    }
    for (const auto& [written, text] : element.attributes()) {
      std::string name = without_prefix(written);
      std::ranges::replace(name, '-', '_');
      set_attribute(layer, reading_.attribute(element, name, text));
    }
    return layer;
  }

  std::vector<WrittenLayer> finish(const Stack& stack) {
    std::vector<WrittenLayer> layers = stack.protocols.layers();
    for (WrittenLayer& layer : layers) {
      connect_data_source(reading_, layer, data_source_, data_sources_);
    }
    return layers;
  }

  /// A site joins the bridge that its own `<remote-site>` describes.
  void link_sites(std::vector<WrittenLayer>& layers, const Sites& sites) {
    const auto relay = std::ranges::find_if(
        layers, [](const auto& layer) { return matches("RELAY[23]", bare_name(layer.name)); });
    if (relay == layers.end()) {
      if (!sites.empty()) sites.begin()->second.fail("remote sites need relay.RELAY2 in the stack");
      return;
    }
    if (sites.empty()) {
      if (find_attribute(*relay, "config") != nullptr || !relay->nested.empty()) return;
      fail_at(relay->where, "RELAY2 needs <remote-sites> in its stack");
    }
    const WrittenAttribute* site = find_attribute(*relay, "site");
    if (site == nullptr) fail_at(relay->where, "RELAY2 needs site");
    if (!site->unset.empty()) fail_at(site->where, "RELAY2.site: " + site->unset + " is not set");
    const std::string name = site->value;
    const auto own = sites.find(name);
    add_bridges(reading_, *relay, name,
                {own == sites.end() ? common_bridge(*site, sites) : bridge_of(own->second)}, sites);
  }

  /// For a site that lists only the others.
  SiteBridge common_bridge(const WrittenAttribute& site, const Sites& sites) {
    const std::string fault = fmt::format("site={} is not among the remote sites: {}",
                                          excerpt(site.value), list_names(sites));
    const XmlElement& first = sites.begin()->second;
    for (const auto& [name, other] : sites) {
      if (bridge_names(other) != bridge_names(first)) fail_at(site.where, fault);
    }
    reading_.warn(fault + "; it joins their bridge");
    return bridge_of(first);
  }

  /// The cluster and the stack.
  std::pair<std::string, std::string> bridge_names(const XmlElement& site) {
    const XmlElement list{site.file, site.node.parent()};
    return {reading_.value(site, "cluster", reading_.value(list, "cluster", "xsite")),
            site.has("stack") ? reading_.required(site, "stack")
                              : reading_.required(list, "default-stack")};
  }

  SiteBridge bridge_of(const XmlElement& site) {
    const auto [cluster, name] = bridge_names(site);
    const Stack stack = build(name, site);
    if (!stack.sites.empty()) {
      site.fail(fmt::format("the bridge's stack {} has remote sites itself", excerpt(name)));
    }
    return {cluster, name, finish(stack)};
  }

  XmlElement root_;
  const Variables& variables_;
  Reading reading_;
  int release_;
  std::deque<XmlFile> included_;
  ElementsByName stacks_;
  ElementsByName configuration_files_;  ///< By path.
  std::vector<XmlElement> transports_;
  std::vector<XmlElement> data_sources_;
  std::string data_source_;  ///< The transport's.
  bool keycloak_ = false;
};

}  // namespace

bool is_infinispan(const XmlElement& root) {
  const std::string name = root.name();
  return name == "infinispan" || name == "jgroups" || name == "cache-container" ||
         is_one_stack(root);
}

WrittenStack read_infinispan(const XmlFile& file, const StackSource& source,
                             const Variables& variables) {
  return InfinispanReader(file, source, variables).read();
}

}  // namespace covey::config
