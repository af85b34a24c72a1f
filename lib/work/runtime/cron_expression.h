#pragma once

#include <cctz/civil_time.h>

#include <bitset>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace covey::runtime {

/// The local times that a cron expression names. It has five fields as in Unix cron, six with the
/// seconds in front, or seven with a year behind as in Quartz; or it is a word such as `@daily`.
class CronExpression {
 public:
  /// Throws `ConfigError` for a faulty field, and for text that cron's dialects read differently.
  explicit CronExpression(std::string_view text);

  /// Returns the first matching time that is not before `time`, if there is one.
  std::optional<cctz::civil_second> first_from(cctz::civil_second time) const;
  bool runs_every_hour() const { return hours_.count() == 24; }

  /// One bit for each value of a field, from its lowest on. The years need the most.
  using Values = std::bitset<230>;

 private:
  /// Quartz's `L`, `L-3`, `15W` and `LW`.
  struct RelativeDay {
    int day = 0;  ///< Zero is the month's last day, and a negative number counts back from it.
    bool nearest_weekday = false;
  };
  /// Quartz's `FRI#3` and `FRIL`.
  struct NthWeekday {
    int weekday = 0;  ///< Sunday is zero.
    int nth = 0;      ///< Zero is the month's last.
  };
  /// How a weekday's number is read, which depends on the number of fields.
  enum class Numbering { unix_cron, quartz, unknown };

  void read_days(const std::string& text);
  void read_weekdays(const std::string& text, Numbering numbering);
  bool runs_on(cctz::civil_day day) const;

  Values seconds_, minutes_, hours_, days_, months_, weekdays_, years_;
  std::vector<RelativeDay> relative_days_;
  std::vector<NthWeekday> nth_weekdays_;
  bool either_day_ = false;  ///< Both day fields are restricted, so that one of them suffices.
};

}  // namespace covey::runtime
