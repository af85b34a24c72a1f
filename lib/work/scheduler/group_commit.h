#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>

#include "scheduler/settings.h"

namespace covey::scheduler {

/// Group commit. One transaction is on its way to the store at a time, and the next one gathers
/// meanwhile. A transaction is repeated until the store answers, so every change gets its outcome,
/// in the order of `add`.
class GroupCommit {
 public:
  /// `document` is the row's current one, if it was asked for and the change was applied.
  using Done = std::function<void(store::Outcome& outcome, std::optional<Bytes>& document)>;

  /// Every change is to an instance that `node` owns, or else is refused.
  GroupCommit(std::string node, Host& host) : node_(std::move(node)), host_(host) {}

  /// Transactions wait while there is no fence, or the store has refused this one.
  void set_fence(const store::Fence& fence);
  void add(store::Change change, bool read_document, Done done);
  /// Starts the next transaction if it can.
  void flush();

  bool idle() const { return !pending_ && queued_.empty(); }
  /// Why the last commit failed, or empty. While it is not, that commit's fate is unknown.
  const std::string& trouble() const { return trouble_; }

 private:
  struct Entry {
    store::Change change;
    bool read_document = false;
    Done done;
  };
  /// Shared with the store's thread, which has it to itself between `submit` and its callback.
  struct PendingCommit {
    store::Transaction transaction;
    std::vector<bool> read_document;
    std::optional<store::Outcomes> outcomes;
    std::vector<std::optional<Bytes>> documents;
    TimePoint began;
    bool late = false;  ///< Its outcomes are known, and its starts are being confirmed.
  };

  static void commit(PendingCommit& pending, store::Store& store);
  static void confirm_starts(PendingCommit& pending, store::Store& store);
  void gather();
  void submit();
  void finish(const StoreResult& result);

  const std::string node_;
  Host& host_;
  std::optional<store::Fence> fence_;
  std::deque<Entry> queued_;
  std::shared_ptr<PendingCommit> pending_;
  std::vector<Entry> pending_entries_;
  bool submitted_ = false;
  TimePoint retry_at_;
  std::string trouble_;
};

}  // namespace covey::scheduler
