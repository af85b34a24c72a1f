#pragma once

#include <optional>
#include <set>
#include <string>

#include "http/route.h"
#include "http/server/socket_owner.h"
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

struct Identity {
  std::string name;
  Role role = Role::viewer;
};

/// Decides who may call the API. It refuses requests that pages of other web sites make. It then
/// requires a token with the route's role or, if the node has no tokens, that the caller is the
/// node's own user or root. Not thread-safe.
class Guard {
 public:
  explicit Guard(const node::AdminOptions& options);

  /// Returns who the caller is, or throws a `Refusal`. A public route needs no token, other sites
  /// may link to it, and its caller has no name.
  Identity admit(const Caller& caller, const Route& route);

 private:
  void check_host(const std::string& header) const;
  std::string check_user(const Caller& caller);

  const std::function<node::Tokens()> tokens_;
  /// This is looked up once, because a look-up may ask a server.
  const std::string own_user_;
  std::set<std::string> names_;
  SocketOwners sockets_;
};

}  // namespace covey::http
