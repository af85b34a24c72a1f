#pragma once

#include <cstdint>
#include <string>

#include "store/sql/connection.h"

// Store version 1 kept a step's index and a retry state where later ones keep a position.
namespace covey::store {

std::string position_from(std::int64_t step, const std::string& retry_state);
/// Converts every row, once its columns have their new names. An unfinished instance's position
/// also gets its last recorded step, by which a node can tell whether the process has been edited.
void migrate_positions(sql::Connection& db);

}  // namespace covey::store
