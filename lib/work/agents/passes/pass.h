#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "agents/passes/crash_watch.h"
#include "agents/passes/fetcher.h"
#include "agents/queues/job_queue.h"

namespace covey::agents {

/// Fetches and posts the pages of one pass, starting at `PassRecord::cursor`, and keeps the counts
/// in that record up to date. A replay posts only the jobs whose dead letters are marked for it, so
/// that it runs no record which getJobs has stopped finding.
class Pass {
 public:
  enum class Status {
    going,
    hung,   ///< getJobs is overdue, and has been abandoned.
    ended,  ///< Every job is done or a dead letter.
  };

  Pass(Context& context, Fetcher& fetcher, JobProducer& producer, const CrashWatch& crashes,
       std::int64_t token, PassRecord& record);

  /// Posts the jobs that the previous lock holder left in the store's queue, when this node uses
  /// another queue. Call it only before `advance`.
  void post_leftovers(std::vector<Job> jobs);
  /// If `may_fetch` is false, it only posts the jobs that it already has.
  Status advance(const QueueReport& queue, bool may_fetch);
  /// Adds `elapsed` to the pass's time for fetching, posting or executing, whichever it is doing.
  void account(Duration elapsed);

  /// Returns the jobs that were made dead letters without being posted. The caller must save them.
  std::vector<DeadLetter> take_letters() { return std::exchange(letters_, {}); }

  /// The key up to which everything has been posted.
  const std::string& last_key() const { return last_key_; }
  /// Whether it waits for getJobs, the store or the queue to answer a call.
  bool in_call() const { return step_ != Step::resting && step_ != Step::ready_to_post; }
  /// Whether it has jobs that are not in the queue yet.
  bool has_page() const { return next_ < page_.size(); }
  /// Whether a replay has stopped at a page that getJobs keeps giving.
  bool cut_short() const { return cut_short_; }
  /// Why the pass is held up, or why it ends early.
  const std::string& error() const { return error_; }

 private:
  enum class Step {
    resting,
    listing,  ///< It is reading the unfinished keys.
    fetching,
    checking_lock,
    ready_to_post,
    posting,
  };

  bool has_room(const QueueReport& queue) const;
  void fetch();
  Status collect();
  bool replaying() const { return record_.phase == Phase::replaying; }
  Status time_out();
  void accept(std::vector<Job> page);
  void check_lock();
  void start_posting();
  void post();
  /// Fetches again later, and counts no failure.
  void wait(const std::string& reason);
  void fail(const std::string& error, int most_tries);

  Context& context_;
  const AgentSettings& settings_;
  Fetcher& fetcher_;
  JobProducer& producer_;
  const CrashWatch& crashes_;
  const std::int64_t token_;
  PassRecord& record_;
  runtime::Calls calls_ = context_.calls();

  Step step_ = Step::resting;
  std::string last_key_;
  std::string error_;
  TimePoint fetch_deadline_;
  TimePoint retry_at_;
  Keys unfinished_;  ///< The keys that were unfinished when the latest fetch began.
  KeySet page_ends_;
  int outages_ = 0;  ///< How many fetches in a row have found the database away.
  bool first_ = true;
  bool cut_short_ = false;
  bool stalled_ = false;  ///< The last page ended at the same key as an earlier one.

  std::vector<DeadLetter> letters_;
  std::vector<Job> page_;
  std::size_t next_ = 0;
  std::string page_end_;
  bool moves_cursor_ = true;  ///< False while the jobs of `post_leftovers` are posted.
};

}  // namespace covey::agents
