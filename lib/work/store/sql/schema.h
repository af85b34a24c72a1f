#pragma once

#include <vector>

#include "store/lease.h"
#include "store/sql/database.h"

// Every version of the store's tables, and the way from each to the next.
namespace covey::store {

sql::Schema store_schema(sql::Dialect dialect);

/// Creates the tables or brings them up to date, in one transaction. Changes nothing, and returns
/// false, if they are outdated and a lease is held that is not exactly one of `expired`.
bool install_schema(sql::Database& database, const std::vector<Lease>& expired);

/// Whether each of `held` is exactly one of `expired`.
bool all_expired(const std::vector<Lease>& held, const std::vector<Lease>& expired);

}  // namespace covey::store
