#pragma once

#include <optional>
#include <set>
#include <string>

#include "config/embedded/reading.h"
#include "config/embedded/wildfly_server.h"

namespace covey::config {

/// A `<socket-binding>`. What it does not give is empty.
struct SocketBinding {
  std::string where;
  std::string interface;
  std::string port;  ///< With the offset added.
  std::string multicast_address;
  std::string multicast_port;
  std::string external_address;
  std::string external_port;
};

/// A server's socket bindings and interfaces. `user` is always the element that names one. All
/// throws `ConfigError` with the position and the cause.
class WildFlySockets {
 public:
  WildFlySockets(Reading& reading, const XmlElement& root, const WildFlyServer& server);

  SocketBinding binding(const std::string& name, const XmlElement& user);
  /// The interface's address, in a form of `bind_addr`.
  std::string address(const std::string& interface, const XmlElement& user);
  /// An `<outbound-socket-binding>` as `host[port]`.
  std::string destination(const std::string& name, const XmlElement& user);

 private:
  int number(const XmlElement& element, const char* name, int least);
  int port_of(const XmlElement& binding);
  std::string address_from(const XmlElement& criterion);
  std::string address_by_variable(const std::string& interface, const XmlElement& user);

  Reading& reading_;
  ElementsByName interfaces_;
  ElementsByName bindings_;
  ElementsByName outbound_;
  XmlElement own_group_;
  XmlElement group_reference_;  ///< A server group's, which overrides the group's attributes.
  std::set<std::string> warned_;
};

}  // namespace covey::config
