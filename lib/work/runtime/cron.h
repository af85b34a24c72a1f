#pragma once

#include <cctz/time_zone.h>

#include <bitset>
#include <chrono>
#include <optional>
#include <string>
#include <string_view>

namespace covey::runtime {

using SystemTime = std::chrono::system_clock::time_point;

/// Throws `ConfigError` unless the system knows a zone of this name.
cctz::time_zone load_zone(const std::string& name);

/// A cron expression: `[SECOND] MINUTE HOUR DAY MONTH WEEKDAY`, or a word such as `@daily`.
class Cron {
 public:
  /// Throws a `ConfigError` that names the faulty field.
  Cron(std::string_view expression, cctz::time_zone zone);

  /// The first time after this one. Unless the expression runs in every hour, a time that summer
  /// time skips comes at the change, and one that it repeats comes once.
  SystemTime next(SystemTime after) const;

 private:
  using Values = std::bitset<60>;

  bool runs_on(cctz::civil_day day) const;
  std::optional<cctz::civil_second> first_from(cctz::civil_second time) const;

  cctz::time_zone zone_;
  Values seconds_, minutes_, hours_, days_, months_, weekdays_;
  bool last_day_ = false;
  bool either_day_ = false;  ///< Both day fields are restricted, so that one of them suffices.
};

}  // namespace covey::runtime
