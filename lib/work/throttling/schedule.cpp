#include "throttling/schedule.h"

#include <cctz/time_zone.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>
#include <vector>

#include "config/text.h"
#include "covey/error.h"

namespace covey::throttling {
namespace {

constexpr int minutes_per_week = 7 * minutes_per_day;
constexpr std::array<std::string_view, 7> day_names{"Monday", "Tuesday",  "Wednesday", "Thursday",
                                                    "Friday", "Saturday", "Sunday"};

[[noreturn]] void refuse_word(std::string_view word, std::string_view kind) {
  throw ConfigError(fmt::format("'{}' is no {}; write windows like Mon-Fri 08:00-18:00; Sat, Sun",
                                config::excerpt(word), kind));
}

int parse_day(std::string_view word) {
  for (int day = 0; day < 7 && word.size() >= 3; ++day) {
    if (config::lower(day_names[day]).starts_with(config::lower(word))) return day;
  }
  refuse_word(word, "day");
}

int parse_minute(std::string_view word) {
  const auto number = [&](std::string_view digits) {
    unsigned value = 0;
    const char* begin = digits.data();
    const char* end = begin + digits.size();
    if (digits.empty() || digits.size() > 2 || std::from_chars(begin, end, value).ptr != end) {
      refuse_word(word, "time of day");
    }
    return static_cast<int>(value);
  };
  const auto colon = word.find(':');
  const int minutes = colon == std::string_view::npos ? 0 : number(word.substr(colon + 1));
  const int total = 60 * number(word.substr(0, colon)) + minutes;
  if (minutes > 59 || total > minutes_per_day) refuse_word(word, "time of day");
  return total;
}

/// A set of weekdays, and the ranges of time that apply on each of them.
struct Window {
  std::vector<int> days;
  std::vector<std::pair<int, int>> times;

  void add_days(std::string_view word) {
    const auto dash = word.find('-');
    days.push_back(parse_day(word.substr(0, dash)));
    if (dash == std::string_view::npos) return;
    for (const int last = parse_day(word.substr(dash + 1)); days.back() != last;) {
      days.push_back((days.back() + 1) % 7);
    }
  }

  void add_times(std::string_view word) {
    const auto dash = word.find('-');
    if (dash == std::string_view::npos) refuse_word(word, "range of times");
    const int from = parse_minute(word.substr(0, dash));
    const int to = parse_minute(word.substr(dash + 1));
    if (from == to) refuse_word(word, "range of times");
    times.emplace_back(from, to > from ? to : to + minutes_per_day);
  }

  Week minutes() const {
    Week one_day;
    for (const auto& [from, to] : times.empty() ? decltype(times){{0, minutes_per_day}} : times) {
      one_day |= ~Week() >> (minutes_per_week - (to - from)) << from;
    }
    Week week;
    for (const int day : days.empty() ? std::vector{0, 1, 2, 3, 4, 5, 6} : days) {
      const int start = day * minutes_per_day;
      week |= one_day << start | one_day >> (minutes_per_week - start);
    }
    return week;
  }
};

/// Removes and returns the first character. An en dash or a no-break space, as word processors
/// write them, is returned as a plain dash or space.
char take_character(std::string_view& text) {
  for (const auto& [typographic, plain] :
       {std::pair<std::string_view, char>{"\u2013", '-'}, {"\u00a0", ' '}}) {
    if (!text.starts_with(typographic)) continue;
    text.remove_prefix(typographic.size());
    return plain;
  }
  return std::exchange(text, text.substr(1)).front();
}

/// Removes the spaces around dashes, so that a range such as `Mon - Fri` becomes one word.
std::string without_spaces_at_dashes(std::string_view text) {
  std::string tight;
  while (!text.empty()) {
    const char c = take_character(text);
    while (c == '-' && !tight.empty() && config::is_space(tight.back())) tight.pop_back();
    if (!config::is_space(c) || !tight.ends_with('-')) tight += c;
  }
  return tight;
}

int minute_of_week(const cctz::civil_second& local) {
  return static_cast<int>(cctz::get_weekday(cctz::civil_day(local))) * minutes_per_day +
         local.hour() * 60 + local.minute();
}

cctz::time_zone load_zone(const std::string& name) {
  if (name.empty()) return cctz::local_time_zone();
  cctz::time_zone zone;
  if (cctz::load_time_zone(name, &zone)) return zone;
  throw ConfigError(
      fmt::format("'{}' is no time zone; write one like Europe/Berlin", config::excerpt(name)));
}

}  // namespace

Week parse_windows(std::string_view text) {
  Week week;
  for (const std::string& part : config::split(without_spaces_at_dashes(text), ";")) {
    Window window;
    const auto words = config::split(part, ", \t");
    if (words.empty()) refuse_word(part, "window");
    const auto is_time = [](const std::string& word) { return word[0] >= '0' && word[0] <= '9'; };
    for (const std::string& word : words) {
      if (is_time(word)) {
        window.add_times(word);
        continue;
      }
      // A day may not follow times that began the window, because `08:00-18:00 Sat` could mean one
      // window or two.
      if (is_time(words.front())) refuse_word(word, "range of times");
      if (!window.times.empty()) week |= std::exchange(window, {}).minutes();
      window.add_days(word);
    }
    week |= window.minutes();
  }
  return week;
}

void check_zone(const std::string& zone) {
  load_zone(zone);
}

Schedule::Schedule(const WindowSettings& settings)
    : open_((settings.accept.empty() ? ~Week() : parse_windows(settings.accept)) &
            ~parse_windows(settings.refuse)),
      zone_(settings.zone) {}

std::string Schedule::refusal_reason(std::chrono::system_clock::time_point now) const {
  const int minute = minute_of_week(cctz::convert(now, load_zone(zone_)));
  if (open_[minute]) return {};
  if (open_.none()) return "no window is ever open";
  int next = minute;
  while (!open_[next]) next = (next + 1) % minutes_per_week;
  return fmt::format("closed until {} {:02}:{:02}", day_names[next / minutes_per_day],
                     next % minutes_per_day / 60, next % 60);
}

// A change of the clocks may skip or repeat a window, so this steps through real minutes.
std::optional<std::chrono::system_clock::time_point> Schedule::next_opening(
    std::chrono::system_clock::time_point now) const {
  if (open_.none()) return std::nullopt;
  const cctz::time_zone zone = load_zone(zone_);
  while (!open_[minute_of_week(cctz::convert(now, zone))])
    now = std::chrono::floor<std::chrono::minutes>(now) + std::chrono::minutes(1);
  return now;
}

}  // namespace covey::throttling
