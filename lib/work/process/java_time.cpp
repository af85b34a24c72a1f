#include "process/java_time.h"

#include <cctz/time_zone.h>
#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <vector>

#include "config/text.h"
#include "process/fault.h"

namespace covey::process {
namespace {

using Milliseconds = std::chrono::milliseconds;
using Moment = cctz::time_point<Milliseconds>;

/// A run of one letter, or with the letter zero a literal text.
struct Field {
  char letter = 0;
  std::size_t count = 0;
  std::string text;
};

std::vector<Field> fields_of(std::string_view pattern) {
  std::vector<Field> fields;
  bool quoted = false;
  for (std::size_t i = 0; i < pattern.size(); ++i) {
    const char c = pattern[i];
    if (c == '\'' && !pattern.substr(i).starts_with("''")) {
      quoted = !quoted;
    } else if (quoted || std::isalpha(static_cast<unsigned char>(c)) == 0) {
      fields.push_back({.text = std::string(1, c)});
      if (c == '\'') ++i;
    } else if (i > 0 && pattern[i - 1] == c) {
      ++fields.back().count;
    } else {
      fields.push_back({c, 1});
    }
  }
  return fields;
}

/// The field as cctz writes it.
std::string specifier(const Field& field) {
  const bool is_long = field.count >= 4;
  switch (field.letter) {
    case 0:
      return field.text == "%" ? "%%" : field.text;
    case 'y':
      return field.count == 2 ? "%y" : "%E4Y";
    case 'Y':
      return field.count == 2 ? "%g" : "%G";
    case 'M':
      return is_long ? "%B" : field.count == 3 ? "%b" : "%m";
    case 'E':
      return is_long ? "%A" : "%a";
    case 'X':
      return field.count == 3 ? "%Ez" : "%z";
    case 'S':
      return "%E3f";
    default:
      break;
  }
  constexpr std::string_view java = "dHhmsaDuwZz";
  constexpr std::string_view posix = "dHIMSpjuVzZ";
  if (const std::size_t at = java.find(field.letter); at != java.npos) return {'%', posix[at]};
  throw Fault(fmt::format("a time's format cannot have the letter {}", field.letter));
}

bool is_number(const Field& field) {
  return field.letter == 'M'
             ? field.count < 3
             : std::string_view("dHhmsSDw").find(field.letter) != std::string_view::npos;
}

cctz::time_zone zone_named(const std::string& name) {
  cctz::time_zone zone = cctz::local_time_zone();
  // cctz would read any file that a path names.
  const bool is_path = name.starts_with('/') || name.find_first_of(".:") != name.npos;
  if (name.empty() || (!is_path && cctz::load_time_zone(name, &zone))) return zone;
  throw Fault("there is no time zone " + config::excerpt(name));
}

}  // namespace

std::string format_java_time(const std::string& pattern, std::int64_t time,
                             const std::string& zone) {
  const cctz::time_zone place = zone_named(zone);
  std::string text;
  for (const Field& field : fields_of(pattern)) {
    std::string part = cctz::format(specifier(field), Moment(Milliseconds(time)), place);
    if (is_number(field)) {
      part.erase(0, std::min(part.find_first_not_of('0'), part.size() - 1));
      part.insert(0, field.count - std::min(field.count, part.size()), '0');
    }
    text += field.letter == 'X' && part.find_first_not_of("+0:") == part.npos ? "Z" : part;
  }
  return text;
}

std::int64_t parse_java_time(const std::string& pattern, const std::string& text,
                             const std::string& zone) {
  std::string format;
  for (const Field& field : fields_of(pattern)) {
    // cctz would pass over these.
    if (std::string_view("zDwY").find(field.letter) != std::string_view::npos)
      throw Fault(fmt::format("a time cannot be read by the letter {}", field.letter));
    format += specifier(field);
  }
  Moment time;
  if (cctz::parse(format, text, zone_named(zone), &time)) return time.time_since_epoch().count();
  throw Fault(fmt::format("'{}' is no time in the format {}", config::excerpt(text),
                          config::excerpt(pattern)));
}

std::int64_t add_days(std::int64_t time, std::int64_t days, const std::string& zone) {
  const cctz::time_zone place = zone_named(zone);
  const Moment from{Milliseconds(time)};
  const auto second = std::chrono::floor<std::chrono::seconds>(from);
  const auto later = cctz::convert(cctz::convert(second, place) + days * 24 * 3600, place);
  return (later + (from - second)).time_since_epoch().count();
}

}  // namespace covey::process
