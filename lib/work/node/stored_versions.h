#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "covey/node_status.h"
#include "covey/process_graph.h"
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

  StoredVersions(EventLoop& loop, store::Store& store, const LogSink& log)
      : loop_(loop), store_(store), log_(log) {}

  /// The versions that the store has been asked for in vain, by process and id.
  using Misses = std::set<std::pair<std::string, store::VersionId>>;
  /// Returns the row's version, or null if the store has none. The result lasts. Use one `misses`
  /// for all rows of a listing, so that the store is asked only once.
  const Version* of(const store::Instance& row, Misses& misses);
  /// Returns the version with this number, or for zero the one that new instances take. Throws
  /// `ConfigError` if there is none.
  const Version& numbered(const std::string& process, std::int64_t number);
  /// Returns the version that new instances take, as this node would run it. A peer that has just
  /// joined or reloaded may not have announced its steps yet, so this waits up to a second when it
  /// first finds that nobody can run a version.
  scheduler::VersionChoice current(const std::string& process);
  /// Returns the version's first step that no running node can run.
  std::optional<scheduler::Unserved> unserved(const process::ProcessDefinition& version);
  std::vector<ProcessInfo> processes();
  std::vector<ProcessVersion> list(const std::string& process);
  /// As this node last read it.
  ProcessOverride override_of(const std::string& process);
  /// See `Node::graph`.
  ProcessGraph graph(const std::string& process, std::int64_t number);
  std::optional<ProcessGraph> graph(InstanceId id);

 private:
  /// Returns the first of the process's versions that matches, and asks the store if none does.
  const Version* find(const std::string& process,
                      const std::function<bool(const Version&)>& matches);
  ProcessGraph stored_graph(const std::string& process, store::VersionId id,
                            const process::Position* position);
  /// Remembers the finding, and logs it if it is new.
  void note(const std::string& process, const scheduler::Unserved& unserved);

  EventLoop& loop_;
  store::Store& store_;
  const LogSink& log_;
  std::mutex mutex_;
  std::set<store::VersionId> unserved_;  ///< As last found.
  std::map<std::string, std::map<store::VersionId, Version>> known_;
};

}  // namespace covey::node
