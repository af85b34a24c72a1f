#pragma once

#include <string>

namespace covey::agents {

/// `amqp[s]://[USER:PASSWORD@]HOST[:PORT][/QUEUE][?vhost=NAME]`, with its escapes undone.
struct BrokerUrl {
  /// Throws a `ConfigError` that quotes no password.
  static BrokerUrl parse(const std::string& text);

  bool tls = false;
  std::string user;
  std::string password;
  std::string host;
  std::string port;
  std::string queue;
  std::string vhost;  ///< RabbitMQ's virtual host. Empty for its default.
};

}  // namespace covey::agents
