#pragma once

#include <string>

namespace covey::agents {

/// `amqp[s]://[USER:PASSWORD@]HOST[:PORT][/QUEUE]`, with its escapes undone.
struct BrokerUrl {
  /// Throws a `ConfigError` that quotes no password.
  static BrokerUrl parse(const std::string& text);

  bool tls = false;
  std::string user;
  std::string password;
  std::string host;
  std::string port;
  std::string queue;
};

}  // namespace covey::agents
