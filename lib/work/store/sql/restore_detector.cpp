#include "store/sql/restore_detector.h"

#include <fmt/core.h>

#include <algorithm>

namespace covey::store {

RestoreDetector::Marks RestoreDetector::marks() {
  const std::lock_guard lock(mutex_);
  return marks_;
}

InstanceId RestoreDetector::check(sql::Connection& db) {
  // The marks are read before the query, so the query must find values at least as high.
  const Marks known = marks();
  if (!known.verdict.empty()) throw Restored(known.verdict);
  std::string identity;
  Lease lease;
  InstanceId highest = 0;
  bool standby = false;
  db.run(fmt::format(
             R"(SELECT (SELECT identity FROM covey_cluster), (SELECT max(id) FROM covey_instances),
              (SELECT token FROM covey_leases WHERE name = $1),
              (SELECT renewals FROM covey_leases WHERE name = $1), {})",
             db.dialect() == sql::Dialect::postgres ? "pg_is_in_recovery()::int" : "0"),
         {known.lease.name}, [&](const sql::Row& row) {
           identity = row.string(0);
           highest = row.integer(1);
           lease = {.token = row.integer(2), .renewals = row.integer(3)};
           standby = row.integer(4) != 0;
         });
  // A standby may lag without having lost anything.
  if (standby) throw Unreachable(location_ + " is a standby, and takes no writes");
  if (identity != known.identity) report("its identity has changed");
  if (lease.token < known.lease.token || lease.renewals < known.lease.renewals) {
    report("this node's lease is older than it was");
  }
  return std::max(known.highest_id, highest);
}

void RestoreDetector::check_new_id(InstanceId id, InstanceId committed) {
  if (id <= committed) report(fmt::format("it gave out the instance id {} again", id));
}

void RestoreDetector::note_identity(const std::string& identity) {
  const std::lock_guard lock(mutex_);
  marks_.identity = identity;
}

void RestoreDetector::note_id(InstanceId id) {
  const std::lock_guard lock(mutex_);
  marks_.highest_id = std::max(marks_.highest_id, id);
}

void RestoreDetector::note_acquired(const Lease& lease) {
  const std::lock_guard lock(mutex_);
  if (lease.name.starts_with(node_lease(""))) marks_.lease = lease;
}

void RestoreDetector::note_renewed(const Fence& fence, std::int64_t renewals) {
  const std::lock_guard lock(mutex_);
  // Two threads may renew at once, and come here in either order.
  if (fence.name == marks_.lease.name)
    marks_.lease.renewals = std::max(marks_.lease.renewals, renewals);
}

void RestoreDetector::skip_forgotten_ids(sql::Connection& db) {
  const Marks known = marks();
  if (!db.integer("SELECT 1 FROM covey_cluster WHERE identity = $1", {known.identity})) return;
  raise_instance_ids(db, known.highest_id);
}

void RestoreDetector::report(std::string_view sign) {
  const std::lock_guard lock(mutex_);
  if (marks_.verdict.empty()) {
    marks_.verdict = fmt::format("{} has been restored from a backup or replaced while in use: {}",
                                 location_, sign);
  }
  throw Restored(marks_.verdict);
}

void raise_instance_ids(sql::Connection& db, InstanceId id) {
  db.run(
      db.dialect() == sql::Dialect::postgres
          ? "SELECT setval('covey_instance_ids', $1) FROM covey_instance_ids WHERE last_value <= $1"
          : "UPDATE covey_cluster SET next_instance = $1 + 1 WHERE next_instance <= $1",
      {id});
}

}  // namespace covey::store
