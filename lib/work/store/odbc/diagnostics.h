#pragma once

#include <string>
#include <string_view>

namespace covey::store::odbc {

/// One diagnostic record of a call that has failed.
struct Diagnostic {
  std::string state;  ///< The SQLSTATE.
  int native = 0;     ///< The database's own code.
  std::string message;
};

enum class Cause {
  outage,      ///< The connection is lost, or the statement was cut short.
  contention,  ///< The transaction lost a race for locks.
  unwritable,  ///< The database is read-only, full or locked.
  unprovided,  ///< A privilege, an object or a feature of the driver is missing.
  values,      ///< The statement may succeed for other rows.
  other,
};

/// `product` is the database's name as its driver gives it, since some have one SQLSTATE for most
/// of their errors.
Cause cause_of(const Diagnostic& diagnostic, std::string_view product);

/// Throws the exception of `store/sql/connection.h` that stands for the cause.
[[noreturn]] void throw_cause(Cause cause, const std::string& message);

}  // namespace covey::store::odbc
