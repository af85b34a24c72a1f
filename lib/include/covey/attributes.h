#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "covey/clock.h"
#include "covey/export.h"

namespace covey {

enum class AttributeType {
  boolean,
  integer,
  size,      ///< Bytes; K, M and G are powers of 1000.
  duration,  ///< Milliseconds; ms, s, m, h and d are understood.
  decimal,
  text,
  hosts,  ///< `host[port],host[port]`.
};

/// One row of a layer's attribute table, which drives parsing, validation and help.
struct Attribute {
  std::string name;
  AttributeType type = AttributeType::text;
  std::string default_value;  ///< As a stack would write it.
  std::string help;
  double min = 0;  ///< The range of a number, in bytes or milliseconds where those apply.
  double max = std::numeric_limits<std::int32_t>::max();
  std::vector<std::string> aliases;
  std::vector<std::string> choices;  ///< If any, the only texts allowed, in any case.
  bool required = false;
  bool secret = false;  ///< Masked wherever it would be shown.
};

/// A host name or literal, not yet looked up. Port 0 means that none was written.
struct HostPort {
  std::string host;
  std::uint16_t port = 0;

  bool operator==(const HostPort&) const = default;
};

/// The checked values of one layer, defaults included. A plain value. The getters throw
/// `ConfigError` for a name that the layer's table lacks, or lists with another type.
class COVEY_API Attributes {
 public:
  /// Integers, sizes and durations (in milliseconds) are all held as `std::int64_t`.
  using Value = std::variant<bool, std::int64_t, double, std::string, std::vector<HostPort>>;

  void set(const std::string& name, Value value, bool written);

  /// Whether the stack gave this value, rather than the table's default.
  bool written(std::string_view name) const;
  const Value& value(std::string_view name) const;
  bool boolean(std::string_view name) const;
  std::int64_t integer(std::string_view name) const;
  std::size_t size(std::string_view name) const;
  Duration duration(std::string_view name) const;
  double decimal(std::string_view name) const;
  const std::string& text(std::string_view name) const;
  const std::vector<HostPort>& hosts(std::string_view name) const;

 private:
  struct Entry {
    Value value;
    bool written = false;
  };
  const Entry& entry(std::string_view name) const;

  std::map<std::string, Entry, std::less<>> entries_;
};

}  // namespace covey
