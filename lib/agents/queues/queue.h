#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_set>
#include <vector>

#include "agents/context.h"
#include "agents/ledger.h"
#include "agents/tables.h"

namespace covey::agents {

using KeySet = std::unordered_set<std::string>;

/// Consecutive jobs of a pass.
struct Post {
  std::span<const Job> jobs;
  std::string after;        ///< The key from which a fetch would find them again.
  std::string through;      ///< The key from which the pass goes on.
  std::int64_t posted = 0;  ///< `Progress::posted`, with these.
};

struct Backlog {
  std::int64_t pending = 0;
  std::int64_t delayed = 0;  ///< Of those, how many wait for a retry.
  std::int64_t running = 0;  ///< How many the next lock holder would run a second time.
  /// Where the next lock holder would have to fetch from, if the queue dies with this one.
  std::optional<std::string> refetch_after;
  std::vector<DeadLetter> dead;  ///< New ones, which the caller must save.
  std::string error;
  /// When to call `tend` again, unless the context's bell rings first.
  Duration patience = std::chrono::milliseconds(100);
};

/// Carries one agent's jobs from the lock holder to the workers of every node, at least once each,
/// and tries failed ones again. Calls may throw `store::Unreachable`, and may then be repeated.
class Queue {
 public:
  virtual ~Queue() = default;

  // For the lock holder's thread.
  /// Begins a term with the lock.
  virtual void begin(std::int64_t token) = 0;
  virtual void end() = 0;
  /// May throw `store::Fenced`.
  virtual void post(const Post& post) = 0;
  /// Frees due retries and the jobs of dead nodes. With `hold` it need hand nothing more out.
  virtual Backlog tend(bool hold) = 0;
  virtual KeySet unfinished() = 0;

  // For any thread.
  /// While closed, as it is at first, this node takes nothing and keeps nothing unstarted.
  virtual void set_open(bool open) = 0;
  /// Up to `most` jobs, waiting for some up to `patience` or until the queue opens or closes.
  virtual std::optional<Lot> take(std::size_t most, Duration patience) = 0;
  /// For every lot that was taken.
  virtual void settle(const Lot& lot, const Outcome& outcome) = 0;
  /// Where the queue shares the jobs' database: completes the jobs that succeeded, as part of their
  /// transaction, in which the queue's table has the given name. Throws `store::Fenced` if the lot
  /// is no longer as its worker believes.
  virtual void complete(sql::Connection&, const std::string& /*table*/, const Lot&,
                        const Outcome&) {}
  /// From the cluster. Never blocks.
  virtual void receive(const std::string& from, Body body, const ReplyTo& reply_to) = 0;
};

std::unique_ptr<Queue> make_group_queue(Context& context, Ledger& ledger);
std::unique_ptr<Queue> make_store_queue(Context& context, Tables& tables);
/// `identity` is the store's, which keeps clusters apart that share a broker.
std::unique_ptr<Queue> make_broker_queue(Context& context, Ledger& ledger,
                                         const std::string& identity);

}  // namespace covey::agents
