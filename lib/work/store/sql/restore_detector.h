#pragma once

#include <mutex>
#include <string>

#include "store/instance.h"
#include "store/lease.h"
#include "store/sql/database.h"

namespace covey::store {

/// Notices that a database has gone back in time, or is another one. It remembers numbers that only
/// ever rise, and compares them with what later transactions find. Thread-safe.
class RestoreDetector {
 public:
  struct Marks {
    std::string identity;
    InstanceId highest_id = 0;
    Lease lease;
    std::string verdict;  ///< Why the store counts as restored, once it does.
  };

  explicit RestoreDetector(std::string location) : location_(std::move(location)) {}

  /// Throws `Restored`, now and ever after, if the database is behind what it has been. Returns the
  /// highest id that had been committed before the call, which any new id must exceed.
  InstanceId check(sql::Connection& db);
  /// Throws likewise unless `id` is above `committed`, the result of an earlier `check`.
  void check_new_id(InstanceId id, InstanceId committed);

  /// What a transaction that begins after this call must find, or exceed.
  Marks marks();

  // Call these with what has been committed.
  void note_identity(const std::string& identity);
  void note_id(InstanceId id);
  /// Of the leases that this process holds, the node's is remembered.
  void note_acquired(const Lease& lease);
  void note_renewed(const Fence& fence, std::int64_t renewals);

  /// Call this after `Restored`, so that the database does not reuse the ids that the restore lost.
  void skip_forgotten_ids(sql::Connection& db);

 private:
  [[noreturn]] void report(std::string_view sign);

  const std::string location_;
  std::mutex mutex_;
  Marks marks_;
};

/// Makes the next instance's id greater than `id`.
void raise_instance_ids(sql::Connection& db, InstanceId id);

}  // namespace covey::store
