#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "store/plan.h"
#include "store/sql/database.h"

namespace covey::store {

/// Large documents are written ahead of their transaction in short ones, so that leases can be
/// renewed in between. Until the transaction commits, each has a mark in `covey_staged`.
class StagedDocuments {
 public:
  using Write = std::function<void(const sql::Database::Work&)>;

  /// The documents of transactions that their callers have given up. Thread-safe.
  class Abandoned {
   public:
    void add(const std::vector<DocumentId>& ids);
    /// Removes them from the store, except for those whose transaction has committed after all.
    void remove(const Write& write);

   private:
    std::mutex mutex_;
    std::vector<DocumentId> ids_;
  };

  /// `documents` must outlive this. Unless `keep` is called, they end as abandoned.
  StagedDocuments(const std::vector<Document>& documents, std::shared_ptr<Abandoned> abandoned);
  ~StagedDocuments();
  StagedDocuments(const StagedDocuments&) = delete;
  StagedDocuments& operator=(const StagedDocuments&) = delete;

  /// Writes whatever is not in the store yet. Call it again after a failure.
  void write(const sql::Database& database, const Write& write);
  /// Within the transaction, keeps the documents that the plan uses and removes the rest. Returns
  /// false if `sweep` has removed some, in which case roll back and call `write` again.
  bool settle(sql::Connection& db, const Plan& plan);
  void keep() { ids_.clear(); }

  /// Removes the documents that were staged long ago, by writers that have presumably crashed.
  static void sweep(sql::Connection& db);

 private:
  const std::vector<Document>& documents_;
  const std::shared_ptr<Abandoned> abandoned_;
  std::vector<DocumentId> ids_;
  bool begun_ = false;
  bool written_ = false;
};

}  // namespace covey::store
