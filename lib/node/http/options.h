#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "config/settings.h"
#include "node/token.h"

namespace covey::http {

/// The `admin.*` keys, which docs/operating.md describes.
struct Options {
  std::string host = "127.0.0.1";
  int port = 7700;
  node::TokenSource token;
  std::string certificate_file;
  std::string key_file;
  std::vector<std::string> allowed_hosts;
  std::size_t max_document_bytes = std::size_t{512} << 20;

  bool tls() const { return !certificate_file.empty(); }
  std::string url() const;
};

/// Records faults in `settings`, for its `check`. Reads no file and opens no socket.
Options read_options(config::Settings& settings, int port);

/// Whether this name or literal can only mean the local host.
bool is_loopback_name(const std::string& host);

}  // namespace covey::http
