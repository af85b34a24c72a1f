#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "store/sql/connection.h"
#include "store/store.h"

// Chooses the index for a search by trying each that could serve. The databases' own planners would
// go by statistics, which lag far behind these tables.
namespace covey::store::tables {

/// A WHERE clause with its parameters. It borrows their strings, unless they are `kept`.
struct Where {
  std::string bind(sql::Value value);
  void add(std::string_view test, sql::Value value);
  std::string_view keep(std::string owned);

  std::string text = "WHERE true";
  std::vector<sql::Value> values;
  std::vector<std::shared_ptr<const std::string>> kept;
};

/// Such as `(0,1)`.
std::string state_list(const std::vector<State>& states);

/// Calls `visit` with conditions on `covey_instances` that together select the rows which match and
/// come after `page.after`. They come in the page's order, until `visit` returns false. Set
/// `outdated` for tables of the previous release.
void search(sql::Connection& db, const Filter& filter, const Page& page, bool outdated,
            const std::function<bool(Where)>& visit);

/// Returns the owners of the active instances.
std::vector<std::string> read_owners(sql::Connection& db);
/// By process: when the first of its finished instances finished.
std::map<std::string, WallTime> first_finished(sql::Connection& db);

}  // namespace covey::store::tables
