#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "agents/passes/pass.h"
#include "agents/passes/triggers.h"

namespace covey::agents {

/// What a node does while it has an agent's lock: it turns triggers into passes, one after the
/// other, and saves their record. It is destroyed when the lock is lost or given up.
class LockHolder {
 public:
  /// Carries on from the context's state, which names this node as the holder. `starting` triggers
  /// the agent unless a pass is under way.
  LockHolder(Context& context, Fetcher& fetcher, bool starting);
  ~LockHolder() { fetcher_.abandon(); }
  LockHolder(const LockHolder&) = delete;
  LockHolder& operator=(const LockHolder&) = delete;

  std::int64_t token() const { return token_; }

  void advance(const std::optional<Abort>& abort);
  void receive(const std::string& from, const Body& body) { producer_->receive(from, body); }
  /// From now on it hands nothing more out, and gets ready to give the lock up.
  void wind_down() { stage_ = std::max(stage_, Stage::winding_down); }
  /// Whether the lock should be given up now. All is saved then.
  bool finished() const { return stage_ == Stage::finished && calls_.idle(); }

 private:
  enum class Stage {
    working,
    winding_down,  ///< It waits for the jobs that the next holder would otherwise repeat.
    finished,
  };

  void resume_pass(std::vector<Job> in_store);
  void begin_pass();
  void advance_pass(const std::optional<Abort>& abort);
  void take_report(QueueReport& report);
  /// Returns false while the leftovers hold up the rest of the pass.
  bool finish_leftovers(const QueueReport& report);
  void end_pass(bool aborted);
  void finish();
  /// `before` runs first in the same transaction. One save at a time.
  void save(const store::AgentWork& before = {}, runtime::Action done = {});

  Context& context_;
  Fetcher& fetcher_;
  const std::int64_t token_;
  PassRecord record_;
  PassRecord saved_;
  Triggers triggers_;
  const std::unique_ptr<JobProducer> producer_;
  std::optional<Pass> pass_;
  runtime::Calls calls_ = context_.calls();
  Stage stage_ = Stage::working;
  bool resuming_ = false;   ///< It is reading what the last holder left in the store's queue.
  bool leftovers_ = false;  ///< Those jobs run on this holder's queue, before all else.
  bool ending_ = false;     ///< The pass is over, and its dead letters are being counted.
  std::vector<DeadLetter> unsaved_letters_;
  TimePoint accounted_;
  TimePoint next_save_;
};

}  // namespace covey::agents
