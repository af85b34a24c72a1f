#pragma once

#include <memory>
#include <string>

#include "covey/export.h"
#include "covey/log.h"
#include "covey/node.h"

namespace covey {

/// Serves a node's HTTP API, dashboard and metrics on threads of its own, as `covey node` does.
/// The node's `node.basePort` and `admin.*` keys say where it listens and who may call it.
/// It is in the library `covey::http`. Every change that it makes goes into the node's audit log.
class COVEY_API HttpApi {
 public:
  /// Listens at once, so `/healthz` answers while the node starts. The node must outlive this
  /// object. Throws `ConfigError` for a bad TLS certificate or key, and `Error` if it cannot
  /// listen. Without a `log`, warnings go to the node's.
  explicit HttpApi(Node& node, const LogSink& log = {});
  /// Gives the requests that are under way three seconds to finish, and then hangs up on them.
  ~HttpApi();
  HttpApi(const HttpApi&) = delete;
  HttpApi& operator=(const HttpApi&) = delete;

  /// Where it listens, such as `http://127.0.0.1:7700`. May be called from any thread.
  const std::string& url() const;
  /// Calls `Node::reload`, and records that in the audit log as asked by `who`. Throws
  /// `Unavailable`, and changes nothing, if the entry cannot be stored first. May be called from
  /// any thread.
  void reload(const std::string& who) const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace covey
