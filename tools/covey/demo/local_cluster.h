#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "bench/child_process.h"
#include "stop_signal.h"

namespace covey::tool {

/// Node processes on loopback, with one store in `folder`. They end with this object or with this
/// process, which must have no other thread.
class LocalCluster {
 public:
  /// Each node takes two ports, from `port` or the next free ones above it.
  LocalCluster(std::filesystem::path folder, const std::string& properties, int size, int port);

  /// Waits until each node sees all the others. Returns false if it is stopped first. Throws
  /// `Error`, with the node's log, if a node exits.
  bool await_formation(const StopSignal& stop) const;

  int size() const { return static_cast<int>(nodes_.size()); }
  static std::string name(int node) { return "node" + std::to_string(node + 1); }
  std::string url(int node) const;
  int process_id(int node) const { return ids_.at(node); }

 private:
  void start(int node);
  bool is_formed(int node) const;

  std::filesystem::path folder_;
  int port_;
  ChildProcesses nodes_;
  std::vector<int> ids_;
};

}  // namespace covey::tool
