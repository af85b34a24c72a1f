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

struct DirectoryOptions {
  Duration stale_after = std::chrono::minutes(1);
  /// While the view does not change, the pause between listings grows from 200 ms to this.
  Duration list_interval{};
  /// A member founds no group until `add` and `list` have both worked. If they throw `ConfigError`
  /// for five seconds before that, `connect` fails with it.
  bool needed_to_found = false;
};

COVEY_API std::unique_ptr<Protocol> create_discovery(Environment& environment,
                                                     std::unique_ptr<Directory> directory,
                                                     const DirectoryOptions& options);

/// These let stacks name JDBC_PING, KUBE_PING and S3_PING, which find members through PostgreSQL,
/// Kubernetes and an S3 bucket. Thread-safe, and harmless to repeat. They are in covey::work.
COVEY_API void register_jdbc_ping();
COVEY_API void register_kube_ping();
COVEY_API void register_s3_ping();

}  // namespace covey
