#pragma once

#include <sql.h>
#include <sqlext.h>

#include <string>
#include <vector>

#include "store/odbc/connection_string.h"
#include "store/odbc/diagnostics.h"
#include "store/sql/connection.h"

namespace covey::store::odbc {

/// Owns one of ODBC's handles.
class Handle {
 public:
  /// Throws `Unreachable`.
  Handle(SQLSMALLINT kind, SQLHANDLE parent);
  ~Handle() { SQLFreeHandle(kind_, handle_); }
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;

  SQLHANDLE get() const { return handle_; }
  /// The records that the last call on it has left. There is at least one.
  std::vector<Diagnostic> diagnostics() const;

 private:
  const SQLSMALLINT kind_;
  SQLHANDLE handle_ = SQL_NULL_HANDLE;
};

/// ODBC passes a number in place of a pointer.
inline SQLPOINTER as_attribute(std::uintptr_t number) {
  return reinterpret_cast<SQLPOINTER>(number);  // NOLINT(performance-no-int-to-ptr)
}

/// A login through a driver. Not thread-safe.
class Session {
 public:
  /// Throws `ConfigError` if the driver is missing or the login is refused, and else `Unreachable`.
  explicit Session(const sql::ConnectOptions& options);
  /// Rolls back what has not been committed.
  ~Session();
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  const Handle& handle() const { return connection_; }
  const std::string& location() const { return string_.location(); }
  const std::string& product() const { return product_; }
  /// Whether the driver takes and gives UTF-16. Narrow text is in a code page of its choosing.
  bool has_wide_text() const { return has_wide_text_; }
  /// Returns one of `SQLGetInfo`'s texts, or an empty one.
  std::string info(SQLUSMALLINT which) const;
  /// Whether the driver has found the connection lost. It does not ask the server.
  bool dead() const;

  /// Throws as `throw_cause` does, unless `result` shows that a call on `handle` has succeeded.
  void check(SQLRETURN result, const Handle& handle) const;

 private:
  std::string describe(const Diagnostic& diagnostic) const;

  const ConnectionString string_;
  const Handle environment_{SQL_HANDLE_ENV, SQL_NULL_HANDLE};
  const Handle connection_;
  std::string product_;
  bool has_wide_text_ = true;
};

}  // namespace covey::store::odbc
