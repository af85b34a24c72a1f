#include "runtime/cron_expression.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <map>

#include "config/text.h"
#include "covey/error.h"

namespace covey::runtime {
namespace {

using Fields = std::vector<std::string>;

struct CronField {
  const char* name;
  int min;
  int max;
  std::string_view names{};   ///< Three letters for each value from `min` on.
  int cycle = max - min + 1;  ///< After this many values, a range such as `22-2` wraps around.
};

constexpr std::string_view weekday_names = "sunmontuewedthufrisat";
constexpr CronField second_field{"second", 0, 59};
constexpr CronField minute_field{"minute", 0, 59};
constexpr CronField hour_field{"hour", 0, 23};
constexpr CronField day_field{"day of the month", 1, 31};
constexpr CronField month_field{"month", 1, 12, "janfebmaraprmayjunjulaugsepoctnovdec"};
constexpr CronField unix_weekday_field{"weekday", 0, 7, weekday_names, 7};
constexpr CronField quartz_weekday_field{"weekday", 1, 7, weekday_names};
constexpr CronField year_field{"year", 1970, 2199};

int cron_number(const std::string& text, const CronField& field) {
  if (const auto at = field.names.find(text); text.size() == 3 && at < 36 && at % 3 == 0) {
    return field.min + static_cast<int>(at / 3);
  }
  int number = -1;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, number).ptr != end || number < field.min ||
      number > field.max) {
    throw ConfigError(fmt::format("'{}' is no {}; write {} to {}", config::excerpt(text),
                                  field.name, field.min, field.max));
  }
  return number;
}

CronExpression::Values cron_values(const std::string& text, const CronField& field) {
  CronExpression::Values values;
  for (const std::string& item : config::split(text, ",")) {
    const auto slash = item.find('/');
    const bool stepped = slash != std::string::npos;
    const int step = stepped ? cron_number(item.substr(slash + 1), {"step", 1, field.max}) : 1;
    const std::string range = item.substr(0, slash);
    int first = field.min;
    int last = field.max;
    if (range != "*" && !range.empty()) {
      const auto dash = range.find('-');
      first = cron_number(range.substr(0, dash), field);
      if (dash != std::string::npos) last = cron_number(range.substr(dash + 1), field);
      if (dash == std::string::npos && !stepped) last = first;
    }
    if (last < first && field.min == year_field.min) throw ConfigError("its years run backwards");
    if (last < first) last += field.cycle;
    for (int value = first; value <= last; value += step)
      values.set((value - field.min) % field.cycle);
  }
  return values;
}

/// Whether six fields could also be Unix cron's five, followed by `*` for every year.
bool fits_with_year_last(const Fields& fields) {
  if (fields[5] != "*") return false;
  try {
    cron_values(fields[1], hour_field);
    cron_values(fields[2], day_field);
    cron_values(fields[3], month_field);
    cron_values(fields[4], unix_weekday_field);
    return true;
  } catch (const ConfigError&) {
    return false;
  }
}

/// Quartz and Spring put seconds in front of the five fields, and AWS puts a year behind them.
void check_six_fields(const Fields& fields) {
  if (fields[2] == "?" || fields[4] == "?") {
    throw ConfigError(
        fmt::format("this is AWS's form, with a year and no seconds; put the seconds in front: "
                    "0 {}",
                    fmt::join(fields, " ")));
  }
  if (!fits_with_year_last(fields)) return;
  throw ConfigError(
      "six fields may begin with the seconds or end with the year. Write ? for the weekday if they "
      "begin with the seconds, and otherwise leave the year out");
}

Fields cron_fields(std::string_view expression) {
  static const std::map<std::string, std::string> words{
      {"@hourly", "0 * * * *"},  {"@daily", "0 0 * * *"},   {"@midnight", "0 0 * * *"},
      {"@weekly", "0 0 * * 0"},  {"@monthly", "0 0 1 * *"}, {"@yearly", "0 0 1 1 *"},
      {"@annually", "0 0 1 1 *"}};
  std::string text = config::lower(config::trim(expression.substr(0, expression.find(" #"))));
  if (text.size() > 1 && text.front() == text.back() && (text[0] == '"' || text[0] == '\'')) {
    text = text.substr(1, text.size() - 2);
  }
  Fields fields = config::split(words.contains(text) ? words.at(text) : text, " \t");
  if (fields.size() < 5 || fields.size() > 7) {
    throw ConfigError(
        "write MINUTE HOUR DAY MONTH WEEKDAY, or SECOND MINUTE HOUR DAY MONTH WEEKDAY [YEAR]");
  }
  if (fields.size() == 6) check_six_fields(fields);
  return fields;
}

/// Whether a time matches if either day field does. Unix cron has that rule for two restricted
/// fields. Spring asks for both to match, and so does Vixie cron if one begins with `*`.
bool either_day_suffices(const std::string& day, const std::string& weekday, bool has_seconds) {
  const auto is_any = [](const std::string& field) { return field == "*" || field == "*/1"; };
  if (is_any(day) || is_any(weekday)) return false;
  if (!has_seconds && day[0] != '*' && weekday[0] != '*') return true;
  throw ConfigError(
      "dialects of cron differ on whether this day of the month and this weekday must both match; "
      "write ? for one of them");
}

/// Whether an item of the weekday field means the same days however they are numbered.
bool names_its_weekdays(const std::string& item) {
  const std::string days = item.substr(0, item.find_first_of("/#"));
  const bool open_steps = item.find('/') != std::string::npos && days.find('-') == days.npos;
  return !open_steps && days != "l" && days.find_first_of("0123456789") == std::string::npos;
}

int weekday_of(cctz::civil_day day) {
  return (static_cast<int>(cctz::get_weekday(day)) + 1) % 7;
}

int days_in_month(cctz::civil_day day) {
  return (cctz::civil_day(cctz::civil_month(day) + 1) - 1).day();
}

/// Returns the day from Monday to Friday that is nearest to `day` and in the same month.
cctz::civil_day nearest_weekday(cctz::civil_day day) {
  if (weekday_of(day) == 6) return day.day() == 1 ? day + 2 : day - 1;
  if (weekday_of(day) == 0) return day.day() == days_in_month(day) ? day - 2 : day + 1;
  return day;
}

}  // namespace

CronExpression::CronExpression(std::string_view text) {
  Fields fields = cron_fields(text);
  const bool has_seconds = fields.size() > 5;
  if (!has_seconds) fields.insert(fields.begin(), "0");
  // Only Quartz has seven fields with a `?` for one of the days.
  const bool quartz = fields.size() == 7 && (fields[3] == "?" || fields[5] == "?");
  for (const int day : {3, 5}) {
    if (fields[day] == "?") fields[day] = "*";
  }
  seconds_ = cron_values(fields[0], second_field);
  minutes_ = cron_values(fields[1], minute_field);
  hours_ = cron_values(fields[2], hour_field);
  read_days(fields[3]);
  months_ = cron_values(fields[4], month_field);
  read_weekdays(fields[5], !has_seconds ? Numbering::unix_cron
                           : quartz     ? Numbering::quartz
                                        : Numbering::unknown);
  years_ = cron_values(fields.size() == 7 ? fields[6] : "*", year_field);
  either_day_ = either_day_suffices(fields[3], fields[5], has_seconds);
  if (!first_from(cctz::civil_second(year_field.min))) throw ConfigError("that time never comes");
}

void CronExpression::read_days(const std::string& text) {
  for (std::string item : config::split(text, ",")) {
    const bool nearest = item.ends_with('w');
    if (nearest) item.pop_back();
    if (item == "l") {
      relative_days_.push_back({0, nearest});
    } else if (item.starts_with("l-")) {
      const int before = cron_number(item.substr(2), {"number of days before the last", 0, 30});
      relative_days_.push_back({-before, nearest});
    } else if (nearest) {
      relative_days_.push_back({cron_number(item, day_field), true});
    } else {
      days_ |= cron_values(item, day_field);
    }
  }
}

void CronExpression::read_weekdays(const std::string& text, Numbering numbering) {
  const CronField& field =
      numbering == Numbering::unix_cron ? unix_weekday_field : quartz_weekday_field;
  const auto weekday = [&](const std::string& word) {
    return (cron_number(word, field) - field.min) % 7;
  };
  for (const std::string& item : config::split(text, ",")) {
    if (numbering == Numbering::unknown && item != "*/1" && !names_its_weekdays(item)) {
      throw ConfigError(
          "with seconds in front, write weekdays by name, as in MON-FRI, FRIL or FRI#3: 1 is "
          "Sunday "
          "in Quartz and Monday in Spring. Quartz's numbers are read if the day of the month is ? "
          "and a year, or *, is added as a seventh field");
    }
    if (const auto hash = item.find('#'); hash != std::string::npos) {
      nth_weekdays_.push_back({weekday(item.substr(0, hash)),
                               cron_number(item.substr(hash + 1), {"week of the month", 1, 5})});
    } else if (item.size() > 1 && item.ends_with('l')) {
      nth_weekdays_.push_back({weekday(item.substr(0, item.size() - 1)), 0});
    } else {
      weekdays_ |= cron_values(item == "l" && numbering == Numbering::quartz ? "sat" : item, field);
    }
  }
}

bool CronExpression::runs_on(cctz::civil_day day) const {
  const int length = days_in_month(day);
  const auto is_day = [&](const RelativeDay& rule) {
    const int number = rule.day > 0 ? rule.day : length + rule.day;
    if (number < 1 || number > length) return false;
    const cctz::civil_day named(day.year(), day.month(), number);
    return day == (rule.nearest_weekday ? nearest_weekday(named) : named);
  };
  const auto is_weekday = [&](const NthWeekday& rule) {
    return rule.weekday == weekday_of(day) &&
           (rule.nth == 0 ? day.day() + 7 > length : (day.day() + 6) / 7 == rule.nth);
  };
  const bool date = days_[day.day() - 1] || std::ranges::any_of(relative_days_, is_day);
  const bool weekday = weekdays_[weekday_of(day)] || std::ranges::any_of(nth_weekdays_, is_weekday);
  return either_day_ ? date || weekday : date && weekday;
}

std::optional<cctz::civil_second> CronExpression::first_from(cctz::civil_second time) const {
  if (hours_.none() || minutes_.none() || seconds_.none()) return {};
  for (time = std::max(time, cctz::civil_second(year_field.min)); time.year() <= year_field.max;) {
    if (!years_[time.year() - year_field.min] || !months_[time.month() - 1]) {
      time = cctz::civil_month(time) + 1;
    } else if (!runs_on(cctz::civil_day(time))) {
      time = cctz::civil_day(time) + 1;
    } else if (!hours_[time.hour()]) {
      time = cctz::civil_hour(time) + 1;
    } else if (!minutes_[time.minute()]) {
      time = cctz::civil_minute(time) + 1;
    } else if (!seconds_[time.second()]) {
      ++time;
    } else {
      return time;
    }
  }
  return {};
}

}  // namespace covey::runtime
