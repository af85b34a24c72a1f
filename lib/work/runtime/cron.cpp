#include "runtime/cron.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <vector>

#include "config/text.h"
#include "covey/error.h"

namespace covey::runtime {
namespace {

struct CronField {
  const char* name;
  int min;
  int max;
  std::string_view names{};  ///< Three letters for each value from `min` on.
};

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

std::bitset<60> cron_values(const std::string& text, const CronField& field) {
  std::bitset<60> values;
  for (const std::string& item : config::split(text, ",")) {
    const auto slash = item.find('/');
    const bool stepped = slash != std::string::npos;
    const int step = stepped ? cron_number(item.substr(slash + 1), {"step", 1, field.max}) : 1;
    const std::string range = item.substr(0, slash);
    int first = field.min;
    int last = field.max;
    if (range != "*" && range != "?") {
      const auto dash = range.find('-');
      first = cron_number(range.substr(0, dash), field);
      if (dash != std::string::npos) last = cron_number(range.substr(dash + 1), field);
      if (dash == std::string::npos && !stepped) last = first;
    }
    // A range such as 22-2 or FRI-MON wraps around.
    const int span = field.max - field.min + 1;
    for (int offset = 0; offset <= (last - first + span) % span; offset += step) {
      values.set(field.min + (first - field.min + offset) % span);
    }
  }
  return values;
}

/// Splits an expression into six fields, with the seconds first.
std::vector<std::string> cron_fields(std::string_view expression) {
  static const std::map<std::string, std::string> words{
      {"@hourly", "0 * * * *"},  {"@daily", "0 0 * * *"},   {"@midnight", "0 0 * * *"},
      {"@weekly", "0 0 * * 0"},  {"@monthly", "0 0 1 * *"}, {"@yearly", "0 0 1 1 *"},
      {"@annually", "0 0 1 1 *"}};
  std::string text = config::lower(config::trim(expression.substr(0, expression.find(" #"))));
  if (text.size() > 1 && text.front() == text.back() && (text[0] == '"' || text[0] == '\'')) {
    text = text.substr(1, text.size() - 2);
  }
  auto fields = config::split(words.contains(text) ? words.at(text) : text, " \t");
  if (fields.size() == 7 && fields.back() == "*") fields.pop_back();  // Quartz's year.
  if (fields.size() == 6 && fields[5].find_first_of("0123456789") != std::string::npos) {
    throw ConfigError(
        "with seconds in front, write weekdays by name, as in MON-FRI: Quartz and cron number "
        "them differently");
  }
  if (fields.size() == 5) fields.insert(fields.begin(), "0");
  if (fields.size() != 6) {
    throw ConfigError("write MINUTE HOUR DAY MONTH WEEKDAY, with seconds in front if you like");
  }
  return fields;
}

}  // namespace

cctz::time_zone load_zone(const std::string& name) {
  cctz::time_zone zone;
  if (cctz::load_time_zone(name, &zone)) return zone;
  throw ConfigError(fmt::format("'{}' is no time zone; write a name such as Europe/London",
                                config::excerpt(name)));
}

Cron::Cron(std::string_view expression, cctz::time_zone zone) : zone_(zone) {
  const auto fields = cron_fields(expression);
  seconds_ = cron_values(fields[0], {"second", 0, 59});
  minutes_ = cron_values(fields[1], {"minute", 0, 59});
  hours_ = cron_values(fields[2], {"hour", 0, 23});
  last_day_ = fields[3] == "l";
  if (!last_day_) days_ = cron_values(fields[3], {"day of the month", 1, 31});
  months_ = cron_values(fields[4], {"month", 1, 12, "janfebmaraprmayjunjulaugsepoctnovdec"});
  weekdays_ = cron_values(fields[5], {"weekday", 0, 7, "sunmontuewedthufrisat"});
  if (weekdays_[7]) weekdays_.set(0);
  const auto restricted = [](const std::string& field) { return field[0] != '*' && field != "?"; };
  either_day_ = restricted(fields[3]) && restricted(fields[5]);
  if (!first_from(cctz::civil_second(2000))) throw ConfigError("that time never comes");
}

SystemTime Cron::next(SystemTime after) const {
  const auto now = std::chrono::floor<std::chrono::seconds>(after);
  const bool hourly = hours_.count() == 24;
  auto found = SystemTime::max();
  for (auto time = first_from(cctz::convert(now, zone_) + 1); time; time = first_from(*time + 1)) {
    const auto when = zone_.lookup(*time);
    const bool skipped = when.kind == cctz::time_zone::civil_lookup::SKIPPED;
    if (skipped && hourly) continue;
    const auto first = skipped ? when.trans : when.pre;
    if (first > now || (hourly && when.post > now)) {
      found = first > now ? first : when.post;
      break;
    }
  }
  cctz::time_zone::civil_transition change;
  if (hourly && zone_.next_transition(now, &change) && change.to < change.from) {
    const auto again = first_from(change.to);
    if (again) found = std::min<SystemTime>(found, zone_.lookup(*again).post);
  }
  return found;
}

bool Cron::runs_on(cctz::civil_day day) const {
  const bool date = days_[day.day()] || (last_day_ && (day + 1).day() == 1);
  const bool weekday = weekdays_[(static_cast<int>(cctz::get_weekday(day)) + 1) % 7];
  return months_[day.month()] && (either_day_ ? date || weekday : date && weekday);
}

std::optional<cctz::civil_second> Cron::first_from(cctz::civil_second time) const {
  // The longest wait is for 29 February on a given weekday.
  for (const auto last_year = time.year() + 40; time.year() <= last_year;) {
    if (!runs_on(cctz::civil_day(time))) {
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
    if (hours_.none() || minutes_.none() || seconds_.none()) break;
  }
  return {};
}

}  // namespace covey::runtime
