#pragma once

#include <string>

#include "agents/sql/paged_query.h"

namespace covey::agents {

/// Judges a query for any database that ODBC reaches, and leaves its text as it is. It knows SQL
/// Server's `TOP` and Oracle's `ROWNUM`.
PagedQuery paged_odbc_query(const std::string& sql);

}  // namespace covey::agents
