#pragma once

#include <vector>

#include "store/sql/connection.h"
#include "store/store.h"

// The audit log's table. `Store` states each call's contract.
namespace covey::store::tables {

std::int64_t write_audit(sql::Connection& db, const AuditEntry& entry);
std::vector<AuditEntry> read_audit(sql::Connection& db, const Page& page);
/// Removes up to `limit` entries from before `before`, and returns their number.
std::size_t purge_audit(sql::Connection& db, WallTime before, std::size_t limit);

}  // namespace covey::store::tables
