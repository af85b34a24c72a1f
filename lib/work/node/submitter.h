#pragma once

#include <atomic>
#include <map>
#include <vector>

#include "covey/node.h"
#include "node/stored_versions.h"

namespace covey::node {

/// Stores new instances, as `Node::submit` does. Thread-safe.
class Submitter {
 public:
  Submitter(std::string node, EventLoop& loop, store::Store& store, StoredVersions& versions,
            const LogSink& log)
      : node_(std::move(node)), loop_(loop), store_(store), versions_(versions), log_(log) {}

  std::vector<Receipt> submit(std::vector<Submission> submissions, TimePoint deadline);
  /// Whether the store has failed the latest submission, within the last seconds.
  bool failing() const { return Clock::now() < failing_until_.load(); }

 private:
  using Counts = scheduler::PerQueue<std::int64_t>;

  void require_deployed(const std::string& process) const;
  store::Transaction prepare(std::vector<Submission> submissions) const;
  /// Returns the warning for each process, which is usually empty.
  std::map<std::string, std::string> choose_versions(store::Transaction& transaction,
                                                     TimePoint deadline);
  /// Waits until the node takes work and `done` holds, and returns false if only `done` is lacking
  /// at the deadline. Throws if the node takes no work.
  bool await_open(const std::function<bool(scheduler::Scheduler&)>& done, TimePoint deadline);
  void reserve(const Counts& counts, TimePoint deadline);
  /// Repeats the call while the store is unreachable, until the deadline.
  void insist(const std::function<void()>& call, TimePoint deadline);

  const std::string node_;
  EventLoop& loop_;
  store::Store& store_;
  StoredVersions& versions_;
  const LogSink& log_;
  std::atomic<TimePoint> failing_until_{};
};

}  // namespace covey::node
