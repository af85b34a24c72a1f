#pragma once

#include <cstdint>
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

/// Whether a connection has failed because of its user or password, which waiting does not mend.
bool refuses_login(const Diagnostic& diagnostic);

/// Takes the length of a value, which a driver has written over a zero. Db2's libdb2.so writes only
/// 32 bits, so that its marks for NULL and for an unknown length would read as large lengths.
constexpr std::int64_t widened_length(std::int64_t length) {
  return length == 0xffffffff || length == 0xfffffffc ? static_cast<std::int32_t>(length) : length;
}

/// Throws the exception of `store/sql/connection.h` that stands for the cause.
[[noreturn]] void throw_cause(Cause cause, const std::string& message);

}  // namespace covey::store::odbc
