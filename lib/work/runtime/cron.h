#pragma once

#include <cctz/time_zone.h>

#include <chrono>
#include <string>
#include <string_view>

#include "runtime/cron_expression.h"

namespace covey::runtime {

using SystemTime = std::chrono::system_clock::time_point;

/// Throws `ConfigError` unless the system knows a zone of this name.
cctz::time_zone load_zone(const std::string& name);

/// A cron expression in a time zone.
class Cron {
 public:
  /// Throws as `CronExpression` does.
  Cron(std::string_view expression, cctz::time_zone zone) : expression_(expression), zone_(zone) {}

  /// Returns the first matching time after `after`. If a change to or from summer time skips a
  /// matching time, it fires at the change; if it repeats one, it fires once. Neither rule applies
  /// to an expression that runs in every hour. Returns `SystemTime::max()` after the last of its
  /// years.
  SystemTime next(SystemTime after) const;

 private:
  CronExpression expression_;
  cctz::time_zone zone_;
};

}  // namespace covey::runtime
