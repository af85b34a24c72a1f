#include "store/sql/audit_table.h"

#include <fmt/core.h>

namespace covey::store::tables {

std::int64_t write_audit(sql::Connection& db, const AuditEntry& entry) {
  using sql::Blob;
  if (entry.id != 0) {
    db.run("UPDATE covey_audit SET outcome = $2 WHERE id = $1", {entry.id, Blob{entry.outcome}});
    return entry.id;
  }
  return *db.integer(R"(INSERT INTO covey_audit(happened, who, node, action, detail, outcome)
                        VALUES ($1, $2, $3, $4, $5, $6) RETURNING id)",
                     {wall_time(), Blob{entry.who}, Blob{entry.node}, Blob{entry.action},
                      Blob{entry.detail}, Blob{entry.outcome}});
}

std::vector<AuditEntry> read_audit(sql::Connection& db, const Page& page) {
  std::vector<AuditEntry> entries;
  const std::int64_t after = page.after == 0 && page.newest_first ? INT64_MAX : page.after;
  db.run(fmt::format("SELECT id, happened, who, node, action, detail, outcome FROM covey_audit"
                     " WHERE {} LIMIT $2",
                     page.newest_first ? "id < $1 ORDER BY id DESC" : "id > $1 ORDER BY id"),
         {after, static_cast<std::int64_t>(page.limit)}, [&](const sql::Row& row) {
           entries.push_back(
               {row.integer(0), covey::WallTime(std::chrono::milliseconds(row.integer(1))),
                row.string(2), row.string(3), row.string(4), row.string(5), row.string(6)});
         });
  return entries;
}

std::size_t purge_audit(sql::Connection& db, WallTime before, std::size_t limit) {
  std::size_t purged = 0;
  // Only the oldest entries are looked at, so the time needs no index.
  db.run(R"(DELETE FROM covey_audit WHERE happened < $1
            AND id IN (SELECT id FROM covey_audit WHERE action <> $3 ORDER BY id LIMIT $2)
            RETURNING id)",
         {before, static_cast<std::int64_t>(limit), sql::Blob{retention_action}},
         [&](const sql::Row&) { ++purged; });
  return purged;
}

}  // namespace covey::store::tables
