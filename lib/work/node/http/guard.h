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

/// Decides who may call the API. It refuses requests that pages of other web sites make. It then
/// requires the token or, if the node has none, that the caller is the node's own user or root.
/// Thread-safe.
class Guard {
 public:
  explicit Guard(const node::AdminOptions& options);

  /// Throws a `Refusal` if the caller may not have the route. A public route needs no token, and
  /// other sites may link to it.
  void admit(const Caller& caller, bool is_public) const;

 private:
  void check_host(const std::string& header) const;
  void check_token(const std::string& header) const;

  std::string token_;
  std::set<std::string> names_;
};

}  // namespace covey::http
