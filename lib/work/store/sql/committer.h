#pragma once

#include <atomic>
#include <mutex>
#include <vector>

#include "store/plan.h"
#include "store/sql/database.h"
#include "store/sql/restore_detector.h"
#include "store/sql/staged_documents.h"

namespace covey::store {

struct CommitAttempts;

/// Commits each `Transaction` to a database at most once. Thread-safe.
///
/// Each attempt writes a receipt row with its number. The `Transaction` remembers the outcomes of
/// every attempt, so a repeat that finds a receipt returns those of the attempt that was committed.
class Committer {
 public:
  Committer(sql::Database& database, RestoreDetector& detector)
      : database_(database), detector_(detector) {}

  Outcomes commit(Transaction& transaction);
  /// Removes the receipts and documents that crashed writers and abandoned transactions have left.
  void sweep();

 private:
  /// Unique in the store, and a multiple of `tables::max_parts`.
  std::int64_t next_number();
  /// A transaction that first checks that the store has not been restored.
  void write(const sql::Database::Work& work);
  /// Returns the number of the attempt that has been committed.
  std::int64_t commit_once(const Transaction& transaction, CommitAttempts& attempts);
  void stage_documents(const Transaction& transaction, CommitAttempts& attempts);
  std::optional<std::int64_t> find_receipt(const CommitAttempts& attempts);
  /// Makes the first attempt in one round trip if it can, and returns whether that was committed.
  bool attempt_optimistically(const Transaction& transaction, CommitAttempts& attempts);
  /// Returns the receipts that are no longer needed, if there are at least that many.
  std::vector<std::int64_t> take_spent_receipts(std::size_t at_least = 0);
  std::int64_t attempt(const Transaction& transaction, CommitAttempts& attempts);

  sql::Database& database_;
  RestoreDetector& detector_;
  const std::shared_ptr<StagedDocuments::Abandoned> abandoned_ =
      std::make_shared<StagedDocuments::Abandoned>();
  std::mutex mutex_;
  std::int64_t next_number_ = 0;
  std::int64_t block_end_ = 0;
  static constexpr int commits_between_optimistic_tries = 1000;
  std::atomic<int> optimistic_pause_ = 0;
  std::vector<std::int64_t> spent_receipts_;  ///< A later transaction removes them.
};

}  // namespace covey::store
