#pragma once

#include <string>
#include <vector>

#include "config/embedded/wildfly_sockets.h"

namespace covey::config {

/// Turns the `<transport>` and the protocols of WildFly's stacks into layers.
class WildFlyProtocols {
 public:
  WildFlyProtocols(Reading& reading, const XmlElement& root, const WildFlyServer& server)
      : reading_(reading), server_(server), sockets_(reading, root, server) {}

  /// Without the stack's `<relay>`. Throws `ConfigError` with the position and the cause.
  std::vector<WrittenLayer> read(const XmlElement& stack);
  void read_property(WrittenLayer& layer, const XmlElement& property);

 private:
  void read_protocol(WrittenLayer& layer, const XmlElement& element);
  void add_defaults(WrittenLayer& layer) const;
  void read_children(WrittenLayer& layer, const XmlElement& element);
  void check_attributes(const WrittenLayer& layer, const XmlElement& element);
  void bind(WrittenLayer& layer, const XmlElement& element);
  void list_hosts(WrittenLayer& layer, const XmlElement& element);
  void impose(WrittenLayer& layer, const char* name, const std::string& value,
              const std::string& where);

  Reading& reading_;
  const WildFlyServer& server_;
  WildFlySockets sockets_;
  std::string transport_interface_;
};

}  // namespace covey::config
