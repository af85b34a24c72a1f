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

  /// Returns the first matching time after `after`. If a change to or from summer time skips a
  /// matching time, it fires at the change; if it repeats one, it fires once. Neither rule applies
  /// to an expression that runs in every hour.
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
