#pragma once

#include <map>
#include <string>

namespace covey::store::odbc {

/// Whether the URL begins with `odbc:`.
bool is_odbc_url(const std::string& url);

/// What follows `odbc:`: attributes of the form `NAME=value` or `NAME={value}`, separated by `;`.
class ConnectionString {
 public:
  /// Throws `ConfigError`, which quotes no value, unless it is well-formed and names a driver or a
  /// data source.
  explicit ConnectionString(const std::string& url);

  /// What to give the driver manager: the attributes without the spaces around them.
  const std::string& text() const { return text_; }
  /// For logs: only the attributes that say where the database is.
  const std::string& location() const { return location_; }
  /// Masks the secret values in a driver's message.
  std::string without_secrets(std::string message) const;
  /// Says why this host cannot load the driver, as far as `odbcinst.ini` and `odbc.ini` show. Empty
  /// if they show no cause.
  std::string driver_fault() const;

 private:
  void add(const std::string& name, const std::string& value, const std::string& written);

  std::string text_;
  std::string location_ = "odbc:";
  std::multimap<std::string, std::string> values_;  ///< By name in lower case.
};

}  // namespace covey::store::odbc
