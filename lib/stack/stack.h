#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "covey/log.h"
#include "stack/features.h"
#include "stack/host.h"
#include "stack/inspection.h"
#include "stack/resolve.h"

namespace covey {

/// What stands on top of a stack. It may send from these calls, but not destroy the stack.
class Application {
 public:
  virtual ~Application() = default;
  /// A batch, whole and without headers. Nothing has checked its body.
  virtual void deliver(Batch&& batch) = 0;
  virtual void notify(Event&& event) = 0;
  /// Adds what only it knows.
  virtual void add_to(Inspection& /*inspection*/) const {}
};

struct StackIdentity {
  std::string cluster;
  std::string name;
  Metadata metadata;
  LogSink log;
  int level = feature_level;  ///< The simulator lowers it for members of an earlier release.
  /// If set, it is called in place of the warning that another cluster's frames are arriving.
  std::function<void(const Endpoint& source)> on_other_cluster;
};

/// The running layers of one member. Used on its host's loop thread only.
class Stack {
 public:
  /// Creates and starts the layers, which binds the transport. Throws if one of them refuses.
  Stack(Host& host, ResolvedStack resolved, StackIdentity identity, Application& application);
  ~Stack();

  const Member& self() const;
  std::map<std::string, std::uint64_t> counters() const;
  Inspection inspect() const;

  /// Sets the batch's origin. Called from outside the stack, both return only when all that
  /// follows from them has run, a `Flow` event included.
  void send(Batch&& batch);
  void send(Event&& event);

 private:
  class Core;
  std::unique_ptr<Core> core_;
};

}  // namespace covey
