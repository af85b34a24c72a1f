#pragma once

#include "agents/queues/pending_jobs.h"

namespace covey::agents {

/// Finds out for the lock holder what has become of the batches that nodes have. Messages can get
/// lost when the view changes, so it polls the nodes to find batches that were lost.
class ResultCollector {
 public:
  ResultCollector(Context& context, PendingJobs& pending) : context_(context), pending_(pending) {}

  /// Returns whether it has sent a `Poll`.
  bool advance();
  void receive(const std::string& from, const Body& body);

 private:
  Context& context_;
  PendingJobs& pending_;
  TimePoint next_poll_;
};

}  // namespace covey::agents
