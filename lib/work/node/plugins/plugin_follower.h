#pragma once

#include <memory>
#include <string>
#include <vector>

#include "node/configuration.h"
#include "node/tuner.h"

namespace covey::node {

/// Keeps a node's deployed plug-ins the same as those in the store, and reports there how each has
/// fared. It has a thread of its own, and does nothing unless the node has opted in. Thread-safe.
class PluginFollower {
 public:
  /// `tool` is `NodeOptions::tool`, and `holder` that of the node's lease.
  PluginFollower(const Configuration& configuration, const Extensions& local, std::string tool,
                 std::string holder, store::Store& store, Tuner& tuner, const LogSink& log);
  ~PluginFollower();
  PluginFollower(const PluginFollower&) = delete;
  PluginFollower& operator=(const PluginFollower&) = delete;

  /// Call it once the node has its lease and its throttles run. Does nothing after `stop`.
  void start();
  /// Waits until each plug-in of the store has been put in force or has failed. Returns false at
  /// the timeout.
  bool await_loaded(Duration timeout);
  /// Cancels a running trial, and ends the thread. Do not call it from two threads at once.
  void stop();
  /// Returns a line for each plug-in that has failed or does not apply in full.
  std::vector<std::string> warnings() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;  ///< Null unless the node has opted in.
};

}  // namespace covey::node
