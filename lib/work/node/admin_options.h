#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "covey/log.h"
#include "node/role.h"

namespace covey::config {
class Settings;
}

namespace covey::node {

/// The `admin.*` keys, which say where and to whom the HTTP API is served. docs/operating.md
/// describes them. This is plain data, since the HTTP library receives it from the node's library.
struct AdminOptions {
  std::string host = "127.0.0.1";
  int port = 7700;
  std::string certificate_file;
  std::string key_file;
  std::vector<std::string> allowed_hosts;
  std::size_t max_document_bytes = std::size_t{512} << 20;

  // A running node fills these in. Each may be called from any thread.
  std::function<Tokens()> tokens;
  /// Tells whether a setting can change while the node runs.
  std::function<bool(const std::string& key)> can_change;
  LogSink node_log;

  bool tls() const { return !certificate_file.empty(); }
};

/// Reads the keys, and rejects in `keys` any that would expose the node without a token or TLS.
/// Reads no file and opens no socket.
AdminOptions read_admin_options(config::Settings& keys, int port, bool has_token);

}  // namespace covey::node
