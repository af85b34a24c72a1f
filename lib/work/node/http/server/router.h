#pragma once

#include <memory>

#include "http/server/exchange.h"
#include "http/server/guard.h"
#include "http/server/message.h"

namespace covey::http {

/// Finds a request's route, and checks all that can be checked before its body is read. Not
/// thread-safe.
class Router {
 public:
  Router(const node::AdminOptions& options, Routes routes, Exchange::Budgets& budgets)
      : guard_(options), routes_(std::move(routes)), budgets_(budgets) {}

  /// Throws the request's refusal. The result must not outlive the router.
  std::shared_ptr<Exchange> admit(const RequestHead& head, SocketEnd from, SocketEnd to);

 private:
  /// Returns the route, and the segment of the path that its `*` stands for.
  std::pair<const Route&, std::string> find(const RequestHead& head) const;

  Guard guard_;
  const Routes routes_;
  Exchange::Budgets& budgets_;
};

}  // namespace covey::http
