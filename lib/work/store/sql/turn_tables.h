#pragma once

#include <deque>

#include "store/plan.h"
#include "store/sql/connection.h"

// The tables of order keys and limits. On PostgreSQL, transactions that use the same key or limit
// take turns. They lock keys first, then limits, then mailboxes, and then rows.
namespace covey::store::tables {

/// Call it before ids are drawn, so that those of one key rise in the order of their commits.
OrderRead lock_order_keys(sql::Connection& db, const std::map<std::string, OrderKeyWanted>& wanted);
/// The result's `waiting` uses `db`.
LimitsRead lock_limits(sql::Connection& db, const std::set<std::string>& wanted);
void write_turns(sql::Connection& db, const Plan& plan);

std::map<std::string, OrderKey> read_order_keys(sql::Connection& db,
                                                const std::set<std::string>& keys, bool count);
LimitUses read_limit_uses(sql::Connection& db);

}  // namespace covey::store::tables
