#pragma once

#include <optional>
#include <string>
#include <vector>

#include "store/plan.h"
#include "store/sql/connection.h"
#include "store/sql/restore_detector.h"

namespace covey::store {

/// Commits a node's changes to its own instances on PostgreSQL in one round trip.
///
/// The writes are planned from the rows that the changes were copied from. A function in the
/// database applies them if those rows are still current, and otherwise writes nothing. The server
/// keeps the plans of a function's statements by itself, which unlike prepared statements works
/// behind any pooler.
class OptimisticCommit {
 public:
  /// The statement that creates the function.
  static const char* const definition;

  /// Whether the transaction is of the kind that the function can apply.
  static bool suits(const Transaction& transaction, const RestoreDetector::Marks& known);

  /// The transaction must suit and outlive this, and its documents must be too small to be staged.
  OptimisticCommit(const Transaction& transaction, const std::vector<Document>& documents);

  /// The outcomes if `apply` succeeds.
  const Outcomes& outcomes() const { return plan_.outcomes; }
  /// Writes the plan and the receipt of a first attempt, and removes the `spent` receipts. Returns
  /// false, and writes nothing, if a row, the lease or the store is not as expected.
  bool apply(sql::Connection& db, const RestoreDetector::Marks& known, std::int64_t receipt,
             const std::vector<std::int64_t>& spent) const;

 private:
  sql::Table changed_rows() const;

  const Transaction& transaction_;
  Plan plan_;
};

}  // namespace covey::store
