#pragma once

#include <optional>
#include <set>
#include <string>

#include "http/socket_owner.h"
#include "node/admin_options.h"

namespace covey::http {

/// The connection and the headers that tell who sends a request.
struct Caller {
  SocketEnd from;
  SocketEnd to;
  std::string host;
  std::optional<std::string> origin;
  std::string fetch_site;
  std::string authorization;
};

/// Keeps out foreign web pages, and callers without the token or, if there is none, the host's
/// other users. Thread-safe.
class Guard {
 public:
  explicit Guard(const node::AdminOptions& options);

  /// Throws a `Refusal`. What is `open` is for any caller, and other sites may link to it.
  void admit(const Caller& caller, bool open) const;

 private:
  void check_host(const std::string& header) const;
  void check_token(const std::string& header) const;

  std::string token_;
  std::set<std::string> names_;
};

}  // namespace covey::http
