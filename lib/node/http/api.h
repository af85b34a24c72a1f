#pragma once

#include <memory>

#include "covey/log.h"
#include "http/options.h"

namespace covey {
class Node;
}

namespace covey::http {

/// A node's HTTP API, dashboard and metrics. Destroy it before the node.
class Api {
 public:
  /// Listens at once, and logs where. Throws as `Server` does.
  Api(Node& node, const Options& options, const LogSink& log);
  ~Api();
  Api(const Api&) = delete;
  Api& operator=(const Api&) = delete;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace covey::http
