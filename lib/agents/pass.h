#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agents/queues/queue.h"
#include "agents/source.h"

namespace covey::agents {

/// What a lock holder works with.
struct Parts {
  Context& context;
  Ledger& ledger;
  Queue& queue;
  Source& source;
};

/// Fetches and posts the pages of one pass, from `Progress::cursor` on. Not thread-safe.
class Pass {
 public:
  enum class Step {
    acted,    ///< Call again at once.
    waiting,  ///< For getJobs, for the workers, or to try again.
    hung,     ///< getJobs is overdue, and has been abandoned.
    ended,
  };

  /// `leftovers` are jobs from before the cursor that no queue of this node holds. They go first.
  Pass(Parts parts, std::int64_t token, Progress& progress, std::vector<Job> leftovers = {});

  /// Does the next small thing. After `store::Unreachable`, call it again.
  Step step(const Backlog& backlog);
  /// Books this much time to what the pass is doing.
  void account(Duration elapsed);

  /// The key up to which everything has been posted.
  const std::string& last_key() const { return last_key_; }
  bool fetching() const { return fetch_deadline_.has_value(); }
  bool posting() const { return next_ < page_.size(); }
  /// Why the pass is held up, or why it ends early.
  const std::string& error() const { return error_; }

 private:
  void fetch();
  Step collect();
  bool overdue() const { return fetch_deadline_ && Clock::now() >= *fetch_deadline_; }
  Step time_out();
  void accept(std::vector<Job> page);
  void post();
  void fail(const std::string& error, int most_tries);

  Parts parts_;
  const AgentSettings& settings_;
  const std::int64_t token_;
  Progress& progress_;

  std::string last_key_;
  std::string error_;
  std::optional<TimePoint> fetch_deadline_;  ///< Set while getJobs runs.
  KeySet unfinished_;                        ///< When that call began.
  KeySet page_ends_;
  bool first_ = true;
  bool stalled_ = false;  ///< The last page led nowhere new.
  TimePoint retry_at_;

  std::vector<Job> page_;
  std::size_t next_ = 0;
  std::string page_end_;
  bool admitted_ = false;
  bool leftovers_ = true;  ///< The page does not move the last key.
};

}  // namespace covey::agents
