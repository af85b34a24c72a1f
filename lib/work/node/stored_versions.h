#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "node/event_loop.h"
#include "process/graph.h"

namespace covey::node {

/// Reads versions from the store for the threads that call a `Node`. Thread-safe.
class StoredVersions {
 public:
  struct Version {
    store::VersionId id = 0;
    std::int64_t number = 0;
    process::Graph graph;
  };

  StoredVersions(EventLoop& loop, store::Store& store) : loop_(loop), store_(store) {}

  /// Returns the row's version, or null if the store has none. The result lasts.
  const Version* of(const store::Instance& row);
  /// Returns the version with this number, or for zero the one that new instances take. Throws
  /// `ConfigError` if there is none.
  const Version& numbered(const std::string& process, std::int64_t number);
  /// Returns the version that new instances take, as this node would run it. Null if no running
  /// node has the process.
  process::Versions::Definition current(const std::string& process);
  std::vector<ProcessVersion> list(const std::string& process);

 private:
  /// Returns the first of the process's versions that matches, and asks the store if none does.
  const Version* find(const std::string& process,
                      const std::function<bool(const Version&)>& matches);

  EventLoop& loop_;
  store::Store& store_;
  std::mutex mutex_;
  std::map<std::string, std::map<store::VersionId, Version>> known_;
};

}  // namespace covey::node
