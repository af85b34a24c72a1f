#pragma once

#include <string>
#include <vector>

#include "process/services/call.h"
#include "store/sql/connection.h"

namespace covey::process::services {

struct SqlText {
  std::string text;
  int marks = 0;  ///< How many `?` it had.
  bool only_reads = false;
};

/// Joins the pieces into one statement for the dialect. A piece from process data stays text: in
/// quotes it cannot end them, and elsewhere it must be a number, or the rest of a name such as
/// `orders_`. Throws `Fault` otherwise. `is_decimal` says whether the parameter with this number
/// has a decimal type.
SqlText sql_text(const std::vector<Call::Piece>& pieces, store::sql::Dialect dialect,
                 std::function<bool(int)> is_decimal);

/// An XML name for a result's column, in the case in which the statement has it. Databases differ
/// in the case that they give.
std::string column_name(std::string_view column, const std::string& statement);

}  // namespace covey::process::services
