#include "store/odbc/diagnostics.h"

#include <algorithm>
#include <vector>

#include "store/sql/connection.h"

namespace covey::store::odbc {
namespace {

struct NativeCodes {
  std::string_view product;  ///< The beginning of its name.
  Cause cause;
  std::vector<int> codes;
};

struct StateClasses {
  Cause cause;
  std::vector<std::string_view> beginnings;
};

/// Errors that these databases report as HY000 or 42000, as they do a job's own.
const std::vector<NativeCodes>& native_codes() {
  static const std::vector<NativeCodes> table = [] {
    std::vector<NativeCodes> rows{
        {"SQLite", Cause::unwritable, {5, 6, 7, 8, 10, 11, 13, 14, 26}},
        {"Oracle",
         Cause::outage,
         {22, 28, 31, 45, 603, 1012, 1033, 1034, 1089, 1090, 1092, 2396, 3113, 3114, 3135, 12153,
          12537, 12547, 12570}},
        // Each session gets 4068 once after a package has been compiled anew.
        {"Oracle", Cause::contention, {60, 4068, 8177}},
        {"Oracle",
         Cause::unwritable,
         {54, 257, 1536, 1652, 1653, 1654, 1683, 1688, 1691, 16000, 30006, 30036}},
        {"Oracle", Cause::unprovided, {904, 942, 1031, 4063, 4098, 6550}},
        {"Microsoft SQL Server", Cause::contention, {3960}},
        {"Microsoft SQL Server", Cause::unwritable, {1101, 1105, 1204, 1222, 3906, 9002}},
        {"Microsoft SQL Server", Cause::unprovided, {229, 230, 2812}}};
    for (const std::string_view product : {"MariaDB", "MySQL"}) {
      rows.push_back({product, Cause::outage, {1053, 1317, 1927, 2002, 2006, 2013}});
      rows.push_back({product, Cause::unwritable, {1021, 1114, 1205, 1290, 1836}});
      rows.push_back({product, Cause::unprovided, {1142, 1143, 1305, 1370}});
    }
    return rows;
  }();
  return table;
}

/// The first row that matches counts.
const std::vector<StateClasses>& state_classes() {
  static const std::vector<StateClasses> table{
      {Cause::values, {"21", "22", "23", "27", "44", "40002"}},
      {Cause::unwritable, {"25006", "53", "55P03", "57007", "57011", "57016", "57019", "57033"}},
      {Cause::outage, {"08", "57", "58", "40003", "HYT", "HY001", "HY008"}},
      {Cause::contention, {"40"}},
      {Cause::unprovided,
       {"42S", "42P01", "42501", "42703", "42704", "42883", "42884", "3F", "07006", "HYC00"}}};
  return table;
}

bool mentions_any(const Diagnostic& diagnostic, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words, [&](std::string_view word) {
    return diagnostic.message.find(word) != std::string::npos;
  });
}

/// SQLite's driver compiles a change only as it runs it. SQLite has one code for a statement that
/// does not compile and for a function that refuses a row's value, so only the text tells.
bool sqlite_cannot_compile(const Diagnostic& diagnostic) {
  return diagnostic.native == 1 &&
         mentions_any(diagnostic, {"no such ", "has no column", "syntax error", "incomplete input",
                                   "unrecognized token", "ambiguous column", " values for ",
                                   "values were supplied", "wrong number of arguments"});
}

}  // namespace

bool refuses_login(const Diagnostic& diagnostic) {
  // Db2 reports a wrong password as 08001, as it does a server that is down.
  return diagnostic.state.starts_with("28") ||
         mentions_any(diagnostic, {"SQL30082N", "ORA-01017", "ORA-28000", "ORA-28001"});
}

Cause cause_of(const Diagnostic& diagnostic, std::string_view product) {
  if (product.starts_with("SQLite") && sqlite_cannot_compile(diagnostic)) return Cause::unprovided;
  for (const NativeCodes& row : native_codes()) {
    if (product.starts_with(row.product) && std::ranges::count(row.codes, diagnostic.native) > 0)
      return row.cause;
  }
  const auto begins = [&](std::string_view start) { return diagnostic.state.starts_with(start); };
  for (const StateClasses& row : state_classes()) {
    if (std::ranges::any_of(row.beginnings, begins)) return row.cause;
  }
  return Cause::other;
}

void throw_cause(Cause cause, const std::string& message) {
  switch (cause) {
    case Cause::outage:
      throw Unreachable(message);
    case Cause::contention:
      throw sql::Contended(message);
    case Cause::unwritable:
      throw sql::Unwritable(message);
    case Cause::unprovided:
      throw sql::Unprovided(message);
    default:
      throw sql::Refused(message, false, cause == Cause::values);
  }
}

}  // namespace covey::store::odbc
