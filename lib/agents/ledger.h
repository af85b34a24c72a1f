#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <unordered_set>
#include <vector>

#include "agents/context.h"
#include "agents/state.h"

namespace covey::agents {

/// The cluster's record of one agent: its lock, state and dead letters. Thread-safe. Calls throw
/// `store::Unreachable`, and those that take a token `store::Fenced` once the lock is another's.
class Ledger {
 public:
  virtual ~Ledger() = default;

  Answer ask(const Order& order);
  State load() { return ask({}).state; }
  /// What the latest call saw. Never blocks.
  State cached() const;
  /// Whether this node may still have the lock with this token, as far as is known without asking.
  virtual bool credible(const std::string& node, std::int64_t token) const = 0;
  /// Answers another node's order, if this node keeps the record.
  virtual void serve(const Order&, const ReplyTo&) {}

  /// Takes the lock if it is free, and returns its token, or else zero. An unwilling node takes it
  /// only where no other could.
  virtual std::int64_t lock(bool willing) = 0;
  virtual void unlock(std::int64_t token) = 0;
  /// Adds the letters, brings the counts of letters in `progress` up to date, and writes it. In the
  /// idle phase it also forgets the letters that were revived and did not fail again, and empties
  /// the store's queue.
  virtual void save(std::int64_t token, Progress& progress, std::span<const DeadLetter> dead) = 0;
  /// The jobs in the store's queue, whichever queue this node uses.
  virtual std::vector<Job> queued_in_store() { return {}; }
  /// Removes all others from the store's queue.
  virtual void keep_in_store(const std::unordered_set<std::string>& /*keys*/) {}
  /// Makes the revived letters dead again, since their jobs may not have run.
  virtual void cancel_revivals() = 0;
  /// The next letters that wait for a replay, as new jobs.
  virtual std::vector<Job> to_replay(const std::string& after, std::size_t limit) = 0;
  /// Notes that any letters with these keys are about to run again.
  virtual void revive(std::span<const Job> jobs) = 0;

 protected:
  /// The numbers are stored.
  enum Mark { dead_mark = 0, replay_mark = 1, revived_mark = 2 };

  virtual Answer carry_out(const Order& order) = 0;
  void remember(const State& state);

 private:
  std::mutex order_;  ///< Keeps an older answer from being remembered after a newer one.
  mutable std::mutex cache_mutex_;
  State cached_;
};

/// For a store that is not shared: the coordinator keeps the record and has the lock.
std::unique_ptr<Ledger> make_memory_ledger(Context& context);

}  // namespace covey::agents
