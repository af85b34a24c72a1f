#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>

#include "scheduler/settings.h"

namespace covey::scheduler {

/// Writes the scheduler's changes to the store, many in one transaction. One transaction is under
/// way at a time, and changes for the next collect meanwhile. A transaction is repeated until the
/// store answers, so every change gets its outcome, in the order of `add`.
///
/// If the store declines a transaction for its data or its size, the changes are tried in ever
/// smaller transactions, until the one to blame stands alone. That one goes back to its caller.
class GroupCommit {
 public:
  /// `documents` has the row's current one and then its attachments, if they were asked for and the
  /// change was applied. Otherwise it is empty.
  using Done = std::function<void(store::Outcome& outcome, std::vector<Bytes>& documents)>;
  using Declined = std::function<void(store::Change change, const StoreResult& why)>;

  /// Every change is to an instance that `node` owns, or else is refused.
  GroupCommit(std::string node, Host& host) : node_(std::move(node)), host_(host) {}

  /// Sets the fencing token for commits. Transactions wait while there is none, or while the store
  /// has refused the present one.
  void set_fence(const store::Fence& fence);
  /// Calls either `done` or, if it is set, `declined`.
  void add(store::Change change, bool read_document, Done done, Declined declined = {});
  /// Starts the next transaction if it can.
  void flush();
  /// When the oldest change was added, if `flush` would now begin a new transaction.
  std::optional<TimePoint> ready_since() const;
  /// How long recent transactions have taken.
  Duration typical_time() const { return typical_time_; }

  bool idle() const { return !pending_ && queued_.empty(); }
  /// Returns why the last commit failed, or an empty text. After a failure it is not known whether
  /// that commit was applied.
  const std::string& trouble() const { return trouble_; }

  /// Is told of each child that a change has started, and of each instance that it has woken.
  std::function<void(store::Instance)> on_readied;

 private:
  struct Entry {
    store::Change change;
    bool read_document = false;
    Done done;
    Declined declined;
    TimePoint added;
  };
  /// A worker thread has sole use of this between `submit` and its callback.
  struct PendingCommit {
    store::Transaction transaction;
    std::vector<bool> read_document;
    std::optional<store::Outcomes> outcomes;
    std::vector<std::vector<Bytes>> documents;
    TimePoint began;
    /// The commit was slow, so the instances that it started are being checked again.
    bool late = false;
  };

  static void commit(PendingCommit& pending, store::Store& store);
  static void read_documents(PendingCommit& pending, store::Store& store);
  static void confirm_starts(PendingCommit& pending, store::Store& store);
  void gather();
  void submit();
  void finish(const StoreResult& result);
  void split(const StoreResult& why);

  const std::string node_;
  Host& host_;
  std::optional<store::Fence> fence_;
  std::deque<Entry> queued_;
  std::shared_ptr<PendingCommit> pending_;
  std::vector<Entry> pending_entries_;
  bool submitted_ = false;
  TimePoint retry_at_;
  Duration typical_time_{};
  std::string trouble_;
  std::size_t limit_ = SIZE_MAX;  ///< Lowered while a declined change is being looked for.
};

}  // namespace covey::scheduler
