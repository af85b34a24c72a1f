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
/// If the store rejects a transaction for its data, its changes are tried in ever smaller ones. The
/// instance whose change is to blame is halted, and the others go on.
class GroupCommit {
 public:
  /// `document` is the row's current one, if it was asked for and the change was applied.
  using Done = std::function<void(store::Outcome& outcome, std::optional<Bytes>& document)>;

  /// Every change is to an instance that `node` owns, or else is refused.
  GroupCommit(std::string node, Host& host) : node_(std::move(node)), host_(host) {}

  /// Sets the fencing token for commits. Transactions wait while there is none, or while the store
  /// has refused the present one.
  void set_fence(const store::Fence& fence);
  /// `row` is the row as last committed, and must last until `done`. Without it, a rejected change
  /// is dropped.
  void add(store::Change change, const store::Instance* row, bool read_document, Done done);
  /// Starts the next transaction if it can.
  void flush();

  bool idle() const { return !pending_ && queued_.empty() && postponed_.empty(); }
  /// Why the store rejects a step's result and also the halt of its instance, or empty.
  std::string rejection() const { return postponed_.empty() ? "" : rejection_; }
  /// Returns why the last commit failed, or an empty text. After a failure it is not known whether
  /// that commit was applied.
  const std::string& trouble() const { return trouble_; }

 private:
  struct Entry {
    store::Change change;
    const store::Instance* row = nullptr;
    bool read_document = false;
    Done done;
    std::optional<store::Change> rejected;  ///< Set while `change` halts the instance in its place.
  };
  /// A worker thread has sole use of this between `submit` and its callback.
  struct PendingCommit {
    store::Transaction transaction;
    std::vector<bool> read_document;
    std::optional<store::Outcomes> outcomes;
    std::vector<std::optional<Bytes>> documents;
    TimePoint began;
    /// The commit was slow, so the instances that it started are being checked again.
    bool late = false;
  };

  static void commit(PendingCommit& pending, store::Store& store);
  static void confirm_starts(PendingCommit& pending, store::Store& store);
  void gather();
  void submit();
  void finish(const StoreResult& result);
  void split_rejected(const std::string& error);
  void give_up(Entry entry);

  const std::string node_;
  Host& host_;
  std::optional<store::Fence> fence_;
  std::deque<Entry> queued_;
  std::shared_ptr<PendingCommit> pending_;
  std::vector<Entry> pending_entries_;
  bool submitted_ = false;
  TimePoint retry_at_;
  std::string trouble_;
  std::size_t limit_ = SIZE_MAX;  ///< Lowered while a rejected change is being looked for.
  std::vector<Entry> postponed_;  ///< Results that are tried again at `postponed_until_`.
  TimePoint postponed_until_;
  std::string rejection_;
};

}  // namespace covey::scheduler
