#pragma once

#include <memory>

#include "covey/log.h"
#include "http/route.h"
#include "node/admin_options.h"

namespace covey::http {

/// The URL at which a server with these options listens.
std::string url_of(const node::AdminOptions& options);

/// Throws `ConfigError` if a server could not use the options' certificate and key.
void check_tls_files(const node::AdminOptions& options);

/// Answers HTTP on threads of its own, from construction until it is destroyed.
class Server {
 public:
  /// Throws `ConfigError` for a bad certificate or key, and `Error` if it cannot listen. `log` must
  /// be set, and must not throw.
  Server(const node::AdminOptions& options, Routes routes, LogSink log);
  /// Gives the requests that are under way three seconds to finish, and then hangs up on them.
  ~Server();
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;

 private:
  class Listener;
  std::unique_ptr<Listener> listener_;
};

}  // namespace covey::http
