#pragma once

#include <memory>
#include <string>

#include "store/sql/connection.h"

namespace covey::store::odbc {

/// A connection to a user's database, which runs the user's SQL and none of Covey's. Unlike the
/// others, its statements have a `?` for each value, and its `script` takes only `COMMIT` and
/// `ROLLBACK`.
class Connection : public sql::Connection {
 public:
  /// The names of the product and of the database, which is all that every driver can tell.
  virtual std::string identity() const = 0;
  /// Whether the first column of the last query's result can be compared with an empty text.
  virtual bool key_may_be_empty() const = 0;
};

/// Throws `ConfigError` if the driver is missing or the login is refused, and else `Unreachable`.
std::unique_ptr<sql::Connection> connect(const sql::ConnectOptions& options);

}  // namespace covey::store::odbc
