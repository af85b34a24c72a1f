// The services that wait for a time, and that calculate with times.
#include <fmt/core.h>

#include <cmath>
#include <map>

#include "config/text.h"
#include "process/java_time.h"
#include "process/services/call.h"
#include "process/services/types.h"

namespace covey::process::services {
namespace {

constexpr double day_ms = 24 * 3600 * 1000.0;
constexpr double longest_ms = 100 * 366 * day_ms;

double unit_ms(const Call& call, const std::string& parameter, const std::string& fallback) {
  static const std::map<std::string, double> units{
      {"day", day_ms},  {"hour", 3600'000}, {"hr", 3600'000},   {"minute", 60'000}, {"min", 60'000},
      {"second", 1000}, {"sec", 1000},      {"millisecond", 1}, {"msec", 1},        {"m", 1}};
  std::string word = config::lower(call.text(parameter, fallback));
  // Plurals count as singulars, which also makes `ms` the key `m`.
  const bool is_plural = word.ends_with('s');
  if (is_plural) word.pop_back();
  if (units.contains(word) && (word != "m" || is_plural)) return units.at(word);
  throw Fault(fmt::format("{} is '{}', and not one of day, hour, min, sec and ms", parameter,
                          config::excerpt(call.text(parameter))));
}

void sleep_for(Call& call, double milliseconds) {
  if (milliseconds <= 0) return;
  call.wait_for({.stage = 1,
                 .until = call.data.now() + std::llround(std::ceil(milliseconds)),
                 .reason = "sleeps"});
}

/// Reads the parameter in the format that `NAMEFormat` gives, or else as milliseconds since 1970.
std::int64_t time_in(const Call& call, const std::string& name) {
  const std::string text = call.text(name, "now");
  if (config::lower(text) == "now") return call.data.now();
  const std::string format = call.text(name + "Format", call.text("baseTimeFormat"));
  if (format.empty()) return std::llround(*call.number(name, -longest_ms * 10, longest_ms * 10));
  return parse_java_time(format, text, call.text("zone"));
}

std::int64_t shifted(const Call& call, int sign) {
  const double unit = unit_ms(call, "scale", "ms");
  call.required("offsetTime");
  const double count = sign * *call.number("offsetTime", -longest_ms / unit, longest_ms / unit);
  const std::int64_t base = time_in(call, "baseTime");
  if (unit == day_ms && count == std::floor(count))
    return add_days(base, std::llround(count), call.text("zone"));
  return base + std::llround(count * unit);
}

}  // namespace

void sleep(Call& call) {
  if (call.waited.stage > 0) return;
  if (const auto milliseconds = call.number("MSEC_SLEEP_INTERVAL", 0, longest_ms))
    return sleep_for(call, *milliseconds);
  call.required("SLEEP_INTERVAL");
  sleep_for(call, 1000 * *call.number("SLEEP_INTERVAL", 0, longest_ms / 1000));
}

void wait(Call& call) {
  if (call.waited.stage > 0) return;
  const double unit = unit_ms(call, "units", "minutes");
  call.required("WAIT_INTERVAL");
  sleep_for(call, unit * *call.number("WAIT_INTERVAL", 0, longest_ms / unit));
}

void timestamp(Call& call) {
  const std::string action =
      call.choice("action", {"current_time", "format", "add", "subtract", "diff"});
  const xml::Element reply = call.reply.root();
  if (action == "diff") {
    call.required("offsetTime");
    const std::int64_t span = time_in(call, "baseTime") - time_in(call, "offsetTime");
    reply.add("time", std::to_string(span / std::llround(unit_ms(call, "scale", "ms"))));
    return;
  }
  const std::int64_t time = action == "current_time" ? call.data.now()
                            : action == "format"     ? time_in(call, "baseTime")
                                                     : shifted(call, action == "add" ? 1 : -1);
  if (action == "current_time") reply.add("currentTimeMillis", std::to_string(time));
  const std::string format = call.text("format");
  reply.add("time", format.empty() ? std::to_string(time)
                                   : format_java_time(format, time, call.text("zone")));
}

}  // namespace covey::process::services
