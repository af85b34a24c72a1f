#pragma once

#include <cstddef>

#include "store/instance.h"
#include "store/sql/connection.h"

// Each of these removes up to `limit` rows that ended before `before`, and returns their number.
namespace covey::store::tables {

/// Stops early at large documents, to keep the transaction short. `named` may be empty, for any
/// instances of the process.
std::size_t purge_instances(sql::Connection& db, WallTime before, std::size_t limit,
                            const std::string& process, const std::vector<InstanceId>& named);
std::size_t purge_keys(sql::Connection& db, WallTime before, std::size_t limit);

}  // namespace covey::store::tables
