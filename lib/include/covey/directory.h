#pragma once

#include <memory>
#include <vector>

#include "covey/endpoint.h"
#include "covey/export.h"
#include "covey/protocol.h"

namespace covey {

/// A place that tells where one cluster's members listen: a folder, a table, a name service. Its
/// methods, and its destructor, are called one at a time but on any thread, possibly after the
/// channel has closed. They may block for a few seconds. If one throws, the exception is logged and
/// the call is tried again later.
class COVEY_API Directory {
 public:
  virtual ~Directory() = default;

  /// The list may include endpoints where nobody listens any more.
  virtual std::vector<Endpoint> list() = 0;
  /// Both must be idempotent. A directory that something else maintains overrides neither.
  virtual void add(const Endpoint& /*member*/) {}
  virtual void remove(const Endpoint& /*member*/) {}
};

/// For the `create` of a `LayerType` of `Rank::discovery`: a layer that asks whomever the directory
/// lists. Each member keeps itself listed until it leaves, and the coordinator removes an entry
/// that has been outside its view for `stale_after`.
COVEY_API std::unique_ptr<Protocol> create_discovery(
    Environment& environment, std::unique_ptr<Directory> directory,
    Duration stale_after = std::chrono::minutes(1));

/// Lets stacks name JDBC_PING, which finds members through PostgreSQL. Thread-safe, and harmless to
/// repeat. This function is in covey::work.
COVEY_API void register_jdbc_ping();

}  // namespace covey
