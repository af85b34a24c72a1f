#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "agents/passes/pass.h"
#include "runtime/triggers.h"

namespace covey::agents {

/// What a node does while it has an agent's lock: it turns triggers into passes, one after the
/// other, and saves their record. It is destroyed when the lock is lost or given up.
class LockHolder {
 public:
  /// Continues from the context's state, which must name this node as the lock holder. If
  /// `starting` is set, the agent is triggered unless a pass is under way.
  LockHolder(Context& context, Fetcher& fetcher, bool starting);
  ~LockHolder() { fetcher_.abandon(); }
  LockHolder(const LockHolder&) = delete;
  LockHolder& operator=(const LockHolder&) = delete;

  std::int64_t token() const { return token_; }
  bool in_pass() const { return record_.phase != Phase::idle; }

  void advance(const std::optional<Abort>& abort);
  /// Triggers the agent, unless it has had another number of passes or runs one.
  void trigger_unless_begun(std::int64_t passes) {
    record_.due |= !in_pass() && record_.passes == passes;
  }
  void receive(const std::string& from, const Body& body) { producer_->receive(from, body); }
  /// An operator may have dismissed dead letters, so their number is read again.
  void recount_letters() { next_recount_ = {}; }
  /// Stops handing out jobs, and prepares to give up the lock.
  void wind_down() { stage_ = std::max(stage_, Stage::winding_down); }
  /// As `wind_down`, but does not wait for the jobs that are running.
  void leave() { stage_ = std::max(stage_, Stage::leaving); }
  /// For a node that stops: returns the call, if one is needed, that tells the next lock holder
  /// that this one has not crashed.
  runtime::StoreCall last_call() const;
  /// Returns true once everything is saved and the lock should be given up.
  bool finished() const { return stage_ == Stage::finished && calls_.idle(); }

 private:
  enum class Stage {
    working,
    winding_down,  ///< It waits for the running jobs, which the next lock holder would repeat.
    leaving,
    finished,
  };

  void resume_pass(std::vector<Job> in_store);
  void begin_pass();
  void advance_pass(const std::optional<Abort>& abort);
  void take_report(QueueReport& report);
  bool is_unattended(const QueueReport& report);
  /// Returns false while jobs that the previous lock holder left in the store are unfinished.
  bool finish_leftovers(const QueueReport& report);
  void end_pass(bool aborted);
  void close_pass(std::int64_t not_replayed);
  void finish();
  /// Saves the pass record, after running `before` in the same transaction. Only one save may be
  /// under way at a time.
  void save(const store::AgentWork& before = {}, runtime::Action done = {});

  Context& context_;
  Fetcher& fetcher_;
  const std::int64_t token_;
  PassRecord record_;
  PassRecord saved_;
  runtime::Triggers triggers_;
  const std::unique_ptr<JobProducer> producer_;
  CrashWatch crashes_{context_, record_};
  std::optional<Pass> pass_;
  runtime::Calls calls_ = context_.calls();
  Stage stage_ = Stage::working;
  /// It is reading the jobs that the previous lock holder left in the store, or saving the pass.
  bool resuming_ = false;
  bool resumed_ = false;  ///< Another lock holder began the present pass.
  /// Those jobs are running on this node's queue, and fetching waits for them.
  bool leftovers_ = false;
  bool ending_ = false;  ///< The pass is over, and its dead letters are being counted.
  std::vector<DeadLetter> unsaved_letters_;
  TimePoint accounted_;
  TimePoint attended_;  ///< When a job last ran or ended, or none was waiting.
  std::int64_t ended_jobs_ = 0;
  TimePoint next_save_;
  TimePoint next_recount_;
};

}  // namespace covey::agents
