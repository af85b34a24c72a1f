#pragma once

#include <atomic>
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

  store::Transaction prepare(std::vector<Submission> submissions) const;
  void choose_versions(store::Transaction& transaction, TimePoint deadline);
  void check_served(const process::ProcessDefinition& process, TimePoint deadline);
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
