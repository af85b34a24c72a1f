#pragma once

#include <functional>
#include <string>
#include <vector>

#include "scheduler/scheduler.h"

namespace covey::intake {

/// Stores new instances from the event loop, as `node::Submitter` does from other threads.
class Starter {
 public:
  /// The version of a process that new instances take, or why there is none.
  struct Choice {
    process::Versions::Definition version;
    std::string error;
    bool unknown = false;  ///< No running node has the process.
  };
  /// Runs on a worker once the submissions are stored, with their outcomes.
  using Sequel = std::function<void(store::Store&, const std::vector<store::Outcome>&)>;

  Starter(scheduler::Scheduler& scheduler, const runtime::LeaseKeeper& lease, runtime::Host& host)
      : scheduler_(scheduler), lease_(lease), host_(host) {}

  /// Whether the node takes work, and reaches its store. If not, its status says why.
  bool ready() const;
  void choose(const std::string& process, std::function<void(const Choice&)> done);
  /// How many more instances the version's queue takes.
  std::int64_t room(const process::ProcessDefinition& version) const;
  std::string why_full(const process::ProcessDefinition& version) const;
  /// The submissions need keys, since after an error they may or may not have been stored. `done`
  /// gets the error, which is empty if `sequel` has succeeded too.
  void start(const process::ProcessDefinition& version, std::vector<store::Submission> submissions,
             Sequel sequel, std::function<void(const std::string&)> done);

 private:
  scheduler::Scheduler& scheduler_;
  const runtime::LeaseKeeper& lease_;
  runtime::Host& host_;
};

/// Words a failed call to the store for a status.
std::string store_fault(const runtime::StoreResult& result);

}  // namespace covey::intake
