#include "config/embedded/wildfly_server.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace covey::config {
namespace {

constexpr std::size_t max_profiles = 256;

bool is_subsystem(const XmlElement& element, const char* name) {
  return element.name() == "subsystem" &&
         matches(fmt::format("*:{}:*", name).c_str(), element.xml_namespace());
}

void take_subsystems(WildFlyServer& server, const XmlElement& profile) {
  for (const XmlElement& subsystem : profile.children()) {
    if (server.jgroups.absent() && is_subsystem(subsystem, "jgroups")) server.jgroups = subsystem;
    if (!is_subsystem(subsystem, "datasources")) continue;
    std::ranges::move(subsystem.child("datasources").children(),
                      std::back_inserter(server.data_sources));
  }
}

/// A profile or a socket binding group, and then all that it includes.
std::vector<XmlElement> with_included(const std::string& first, const ElementsByName& all,
                                      const XmlElement& user) {
  std::vector<XmlElement> found;
  std::set<std::string> seen;
  for (std::vector<std::string> next{first}; !next.empty();) {
    const std::string name = std::move(next.back());
    next.pop_back();
    if (!seen.insert(name).second) continue;
    if (!all.contains(name)) {
      user.fail(fmt::format("{} is not among {}", excerpt(name), list_names(all)));
    }
    const XmlElement& element = found.emplace_back(all.at(name));
    std::ranges::move(split(element.node.attribute("includes").value(), " "),
                      std::back_inserter(next));
    for (const XmlElement& include : element.children("include")) {
      next.emplace_back(include.node.attribute(element.name().c_str()).value());
    }
  }
  return found;
}

class Domain {
 public:
  Domain(Reading& reading, const XmlElement& root)
      : reading_(reading),
        root_(root),
        profiles_(listed("profiles", "profile")),
        binding_groups_(listed("socket-binding-groups", "socket-binding-group")),
        server_groups_(listed("server-groups", "server-group")) {}

  WildFlyServer choose() {
    read_selector();
    if (profile_.empty()) choose_profile();
    take_profile(server_, profile_);
    if (server_.server_group.absent() && bindings_.empty()) choose_server_group();
    if (bindings_.empty()) bindings_ = bindings_of(server_.server_group);
    if (bindings_.empty()) choose_bindings();
    server_.binding_groups = with_included(bindings_, binding_groups_, root_);
    reading_.note(fmt::format("Profile: {}, with the socket bindings {}", excerpt(profile_),
                              excerpt(bindings_)));
    return std::move(server_);
  }

 private:
  ElementsByName listed(const char* list, const char* element) {
    const std::vector<XmlElement> all = root_.child(list).children(element);
    if (all.size() > max_profiles) root_.fail(fmt::format("over {} {}", max_profiles, list));
    return reading_.by_name(all);
  }

  void read_selector() {
    for (const std::string& word : split(reading_.source().selector, "/")) {
      if (!server_.stack.empty()) {
        root_.fail(
            fmt::format("{} is no server group, profile or socket binding group; the "
                        "profiles are {}",
                        excerpt(server_.stack), list_names(profiles_)));
      }
      if (profile_.empty() && server_groups_.contains(word)) {
        server_.server_group = server_groups_.at(word);
        profile_ = reading_.required(server_.server_group, "profile");
      } else if (profile_.empty() && profiles_.contains(word)) {
        profile_ = word;
      } else if (bindings_.empty() && binding_groups_.contains(word)) {
        bindings_ = word;
      } else {
        server_.stack = word;
        continue;
      }
      server_.scope += word + "/";
    }
  }

  void take_profile(WildFlyServer& server, const std::string& name) const {
    for (const XmlElement& profile : with_included(name, profiles_, root_)) {
      take_subsystems(server, profile);
    }
  }

  ElementsByName groups_on(const std::string& profile) const {
    ElementsByName groups = server_groups_;
    std::erase_if(groups, [&](const auto& group) {
      return group.second.node.attribute("profile").value() != profile;
    });
    return groups;
  }

  /// The only one with the subsystem, or else the only such one that servers run.
  void choose_profile() {
    ElementsByName clustered;
    ElementsByName in_use;
    for (const auto& [name, profile] : profiles_) {
      WildFlyServer trial;
      take_profile(trial, name);
      if (trial.jgroups.absent()) continue;
      clustered[name] = profile;
      if (!groups_on(name).empty()) in_use[name] = profile;
    }
    if (clustered.empty()) root_.fail("no profile has the jgroups subsystem");
    if (clustered.size() > 1 && in_use.size() != 1) {
      root_.fail(
          fmt::format("several profiles have the jgroups subsystem: {}; write FILE#PROFILE "
                      "or FILE#PROFILE/STACK",
                      list_names(clustered)));
    }
    profile_ = (in_use.empty() ? clustered : in_use).begin()->first;
  }

  /// Server groups on one profile may differ in their ports and properties.
  void choose_server_group() {
    const ElementsByName groups = groups_on(profile_);
    if (groups.size() > 1) {
      root_.fail(
          fmt::format("several server groups run the profile {}: {}; write FILE#GROUP or "
                      "FILE#GROUP/STACK",
                      excerpt(profile_), list_names(groups)));
    }
    if (!groups.empty()) server_.server_group = groups.begin()->second;
  }

  std::string bindings_of(const XmlElement& group) {
    return reading_.value(group.child("socket-binding-group"), "ref");
  }

  /// WildFly's own file names each group of bindings after its profile.
  void choose_bindings() {
    bindings_ =
        binding_groups_.size() == 1 ? binding_groups_.begin()->first : profile_ + "-sockets";
    if (binding_groups_.contains(bindings_)) return;
    root_.fail(
        fmt::format("no server group says which socket bindings go with the profile {0}; "
                    "write FILE#{0}/NAME with one of {1}",
                    excerpt(profile_), list_names(binding_groups_)));
  }

  Reading& reading_;
  XmlElement root_;
  ElementsByName profiles_;
  ElementsByName binding_groups_;
  ElementsByName server_groups_;
  WildFlyServer server_;
  std::string profile_;
  std::string bindings_;
};

}  // namespace

WildFlyServer find_server(Reading& reading, const XmlElement& root) {
  WildFlyServer server;
  if (root.name() == "domain") {
    server = Domain(reading, root).choose();
  } else {
    // A subsystem that was copied from a file may have its socket bindings beside it.
    const XmlElement top = root.name() == "server" ? root : root.file->document();
    take_subsystems(server, root.name() == "server" ? root.child("profile") : top);
    server.binding_groups = top.children("socket-binding-group");
    server.stack = reading.source().selector;
  }
  if (server.jgroups.absent()) {
    root.fail(
        "there is no jgroups subsystem; WildFly has one in standalone-ha.xml, and in the "
        "profiles ha and full-ha");
  }
  return server;
}

}  // namespace covey::config
