#pragma once

#include <string>

#include "agents/sql/statement.h"

namespace covey::agents {

/// Holds a `getJobs.sql`, and what its text says about the order of its rows. A query that
/// continues from the last key skips rows unless it is ordered by that key, and the pages that it
/// returns may not reveal this.
struct PagedQuery {
  /// Throws `ConfigError` as `parse_statements` does.
  explicit PagedQuery(const std::string& sql, Syntax syntax = Syntax::native);

  /// Throws `ConfigError`, given the name of the result's first column, if the rows are not ordered
  /// by that column. Without a name it checks only what the text alone shows.
  void check_order(std::string_view key_column = {}) const;

  std::string text;           ///< With an ORDER BY added, if it needs one and has none.
  bool goes_on = false;       ///< The query binds `:last_key`.
  bool writes = false;        ///< It inserts, updates or deletes.
  bool spares_a_row = false;  ///< It is safe to ask for one more row than will be used.
  bool sorts_as_key = false;  ///< The keys themselves must rise or fall within a page.
  std::string fault;          ///< Why it would skip rows, if its text alone shows that.
  std::string ordered_by;     ///< If set, the name that the first column must turn out to have.
};

}  // namespace covey::agents
