#pragma once

#include <string>
#include <vector>

#include "config/embedded/reading.h"

namespace covey::config {

/// The parts of a WildFly file that apply to one server.
struct WildFlyServer {
  XmlElement jgroups;  ///< The subsystem.
  std::vector<XmlElement> data_sources;
  std::vector<XmlElement> binding_groups;  ///< The server's own, then those that it includes.
  XmlElement server_group;                 ///< Only in a domain.
  /// What the selector says after the words that chose the server: a stack, a channel or nothing.
  std::string stack;
  std::string scope;  ///< Those words, each followed by a '/'.
};

/// A domain has several profiles, and the selector may begin with names of a server group, a
/// profile and a socket binding group. Throws `ConfigError` if the choice remains open.
WildFlyServer find_server(Reading& reading, const XmlElement& root);

}  // namespace covey::config
