#include <doctest/doctest.h>

#include <utility>

#include "covey/error.h"
#include "runtime/triggers.h"

namespace covey::runtime {
namespace {

using namespace std::chrono_literals;

SystemTime moment(const std::string& text) {
  SystemTime time;
  REQUIRE(cctz::parse("%Y-%m-%d %H:%M:%S", text, cctz::utc_time_zone(), &time));
  return time;
}

/// The next few times, in UTC.
std::string times(const char* expression, const char* zone, const char* after, int count) {
  const Cron cron(expression, load_zone(zone));
  std::string text;
  for (SystemTime time = moment(after); count-- > 0;) {
    time = cron.next(time);
    text += cctz::format(text.empty() ? "%m-%d %H:%M:%S" : ", %m-%d %H:%M:%S", time,
                         cctz::utc_time_zone());
  }
  return text;
}

TEST_CASE("cron expressions are read as cron and Quartz write them") {
  const char* friday = "2026-01-02 10:07:30";
  CHECK(times("*/20 * * * *", "UTC", friday, 2) == "01-02 10:20:00, 01-02 10:40:00");
  CHECK(times("0 9 * * Mon-FRI", "UTC", friday, 2) == "01-05 09:00:00, 01-06 09:00:00");
  CHECK(times("0 0 * * 7", "UTC", friday, 1) == "01-04 00:00:00");
  CHECK(times("0 23-1 * * *", "UTC", friday, 3) ==
        "01-02 23:00:00, 01-03 00:00:00, 01-03 01:00:00");
  CHECK(times("0 0 3 * mon", "UTC", friday, 2) == "01-03 00:00:00, 01-05 00:00:00");
  CHECK(times("15/30 * * * * ? *", "UTC", friday, 2) == "01-02 10:07:45, 01-02 10:08:15");
  CHECK(times("0 0 12 L feb ?", "UTC", friday, 1) == "02-28 12:00:00");
  CHECK(times(" \"@daily\"  # at night", "Asia/Kolkata", friday, 1) == "01-02 18:30:00");
}

TEST_CASE("Quartz's days, weekdays and years are read as Quartz reads them") {
  const char* friday = "2026-01-02 10:07:30";
  const auto days = [&](const char* expression) {
    std::string text = times(expression, "UTC", friday, 3);
    for (auto at = text.find(" 00:00:00"); at != text.npos; at = text.find(" 00:00:00"))
      text.erase(at, 9);
    return text;
  };
  CHECK(days("0 0 0 L-2 * ?") == "01-29, 02-26, 03-29");
  CHECK(days("0 0 0 LW * ?") == "01-30, 02-27, 03-31");
  CHECK(days("0 0 0 15W * ?") == "01-15, 02-16, 03-16");
  CHECK(days("0 0 0 1W 8,11 ?") == "08-03, 11-02, 08-02");  // 1 August 2026 is a Saturday.
  CHECK(days("0 0 0 31W * ?") == "01-30, 03-31, 05-29");
  CHECK(days("0 0 0 ? * FRIL") == "01-30, 02-27, 03-27");
  CHECK(days("0 0 0 ? * 6L 2026-2030") == "01-30, 02-27, 03-27");
  CHECK(days("0 0 0 ? * FRI#3") == "01-16, 02-20, 03-20");
  CHECK(days("0 0 0 ? * 6#5 *") == "01-30, 05-29, 07-31");
  CHECK(days("0 0 0 ? * 2-6 *") == "01-05, 01-06, 01-07");
  CHECK(days("0 0 0 ? * L *") == "01-03, 01-10, 01-17");
  CHECK(days("0 0 0 ? * FRI-TUE/2") == "01-04, 01-06, 01-09");
  CHECK(days("0 0 * * 5-2/2") == "01-04, 01-06, 01-09");
  CHECK(days("0 0 0 * * *") == "01-03, 01-04, 01-05");  // No month has a day 0, so no year is last.
  CHECK(times("0 /20 * * * ?", "UTC", friday, 1) == "01-02 10:20:00");
  const Cron once("0 15 10 1 6 ? 2027", cctz::utc_time_zone());
  CHECK(once.next(moment(friday)) == moment("2027-06-01 10:15:00"));
  CHECK(once.next(moment("2027-06-01 10:15:00")) == SystemTime::max());
}

TEST_CASE("what the dialects of cron read differently is refused") {
  const std::vector<std::pair<const char*, const char*>> cases{
      {"0 12 * * ? *", "seconds in front: 0 0 12 * * ? *"},
      {"0 12 ? * MON-FRI *", "AWS's form"},
      {"0 12 * * * *", "or end with the year"},
      {"0 12 * * * 2027", "weekdays by name"},
      {"0 0 9 ? * 6L", "weekdays by name"},
      {"0 0 9 ? * */2", "weekdays by name"},
      {"0 0 9 * * 2 *", "weekdays by name"},
      {"0 0 9 13 * FRI", "must both match"},
      {"0 9 */2 * 1", "must both match"},
      {"? 9 * * *", "'?' is no minute"},
      {"0 0 9 * * ? 2030-2027", "run backwards"}};
  for (const auto& fault : cases) {
    CHECK_THROWS_WITH_AS(Cron(fault.first, cctz::utc_time_zone()), doctest::Contains(fault.second),
                         ConfigError);
  }
}

TEST_CASE("a daily time comes once on the days when summer time begins and ends") {
  CHECK(times("30 2 * * *", "Europe/Berlin", "2026-03-28 12:00:00", 2) ==
        "03-29 01:00:00, 03-30 00:30:00");
  CHECK(times("30 2 * * *", "Europe/Berlin", "2026-10-24 12:00:00", 2) ==
        "10-25 00:30:00, 10-26 01:30:00");
}

TEST_CASE("an hourly time keeps its pace through both changes") {
  CHECK(times("30 * * * *", "Europe/Berlin", "2026-10-24 23:00:00", 4) ==
        "10-24 23:30:00, 10-25 00:30:00, 10-25 01:30:00, 10-25 02:30:00");
  CHECK(times("30 * * * *", "Europe/Berlin", "2026-03-29 00:00:00", 3) ==
        "03-29 00:30:00, 03-29 01:30:00, 03-29 02:30:00");
}

TEST_CASE("a faulty cron expression is refused with its field") {
  const std::vector<std::pair<const char*, const char*>> cases{
      {"60 * * * *", "'60' is no minute"}, {"* * * foo *", "'foo' is no month"},
      {"*/0 * * * *", "'0' is no step"},   {"* * * *", "MINUTE HOUR"},
      {"0 0 30 2 *", "never comes"},       {", * * * *", "never comes"},
      {"0 0 9 ? * 2", "weekdays by name"}, {"-1 * * * *", "'' is no minute"}};
  for (const auto& fault : cases) {
    CHECK_THROWS_WITH_AS(Cron(fault.first, load_zone("UTC")), doctest::Contains(fault.second),
                         ConfigError);
  }
}

/// Lock holders, one after the other, on a wall clock that can be set.
struct Clocks {
  Clocks(const char* cron, const char* time) : wall(moment(time)) { take_lock(cron); }

  void take_lock(const char* cron) {
    settings.cron = cron;
    triggers.emplace(settings, record, now, wall);
  }
  /// Lets time pass on both clocks, and returns how often a trigger fired.
  int run_for(Duration time) {
    int fired = 0;
    for (const TimePoint end = now + time; now < end;) {
      triggers->tick(record, now += 1s, wall += 1s);
      fired += std::exchange(record.due, false) ? 1 : 0;
    }
    return fired;
  }

  TriggerTimes settings{.zone = "UTC"};
  TriggerRecord record;
  TimePoint now;
  SystemTime wall;
  std::optional<Triggers> triggers;
};

TEST_CASE("a clock that is set back does not repeat the last time, under any lock holder") {
  Clocks clocks("0 12 * * *", "2026-05-01 11:59:59");
  CHECK(clocks.record.next_trigger == moment("2026-05-01 12:00:00"));
  CHECK(clocks.run_for(1min) == 1);
  clocks.wall -= 1h;
  CHECK(clocks.run_for(2h) == 0);
  clocks.wall -= 2h;
  clocks.take_lock("0 12 * * *");
  CHECK(clocks.run_for(2h) == 0);
  CHECK(clocks.run_for(24h) == 1);
}

TEST_CASE("a lock holder whose clock is some seconds behind repeats none of the times") {
  Clocks clocks("*/2 * * * * ?", "2026-05-01 12:00:00");
  CHECK(clocks.run_for(20s) == 10);
  clocks.wall -= 10s;
  clocks.take_lock("*/2 * * * * ?");
  CHECK(clocks.run_for(20s) == 5);
}

TEST_CASE("a clock that is ahead for a moment fires nothing, and loses no time") {
  for (const char* start : {"2026-05-01 11:30:00", "2026-05-01 11:59:59"}) {
    Clocks clocks("0 12 * * *", start);
    clocks.wall += 24h * 365 + 1h;
    CHECK(clocks.run_for(3s) == 0);
    clocks.wall -= 24h * 365 + 1h;
    CHECK(clocks.run_for(1h) == 1);
    CHECK(clocks.record.next_trigger == moment("2026-05-02 12:00:00"));
  }
}

TEST_CASE("times that fired under a wrong clock do not silence the right one") {
  for (const Duration error : {Duration(10min), Duration(2h), Duration(24h * 365)}) {
    for (const bool handed_over : {false, true}) {
      Clocks clocks("*/2 * * * * ?", "2026-05-01 12:00:00");
      clocks.settings.interval = 1h;
      clocks.take_lock("*/2 * * * * ?");
      clocks.wall += error;
      CHECK(clocks.run_for(4s) == 2);
      clocks.wall -= error;
      if (handed_over) clocks.take_lock("*/2 * * * * ?");
      CHECK(clocks.run_for(10s) >= 4);
      CHECK(clocks.record.interval_fired <= clocks.wall);
    }
  }
}

TEST_CASE("missed times count as one, after a suspension or with no node running") {
  Clocks clocks("0 12 * * *", "2026-05-01 09:00:00");
  clocks.wall += 24h * 10;
  CHECK(clocks.run_for(10min) == 1);
  clocks.wall += 24h * 10;
  clocks.take_lock("0 12 * * *");
  CHECK(clocks.run_for(10min) == 1);
}

TEST_CASE("a new expression or zone does not fire for its times before the change") {
  Clocks clocks("0 12 * * *", "2026-05-01 11:59:00");
  CHECK(clocks.run_for(6h) == 1);
  clocks.take_lock("0 15 * * *");
  CHECK(clocks.run_for(1min) == 0);
  clocks.settings.zone = "Atlantic/Cape_Verde";
  clocks.take_lock("0 15 * * *");
  CHECK(clocks.run_for(1min) == 0);
  CHECK(clocks.record.next_trigger == moment("2026-05-02 16:00:00"));
}

TEST_CASE("a new lock holder keeps the interval's rhythm") {
  TriggerTimes settings{.zone = "UTC"};
  settings.interval = 10min;
  TriggerRecord record;
  record.interval_fired = moment("2026-05-01 12:00:00");
  const SystemTime wall = record.interval_fired + 7min;
  Triggers triggers(settings, record, TimePoint(), wall);
  triggers.tick(record, TimePoint(2min), wall + 2min);
  CHECK_FALSE(record.due);
  triggers.tick(record, TimePoint(3min), wall + 3min);
  CHECK(record.due);
}

}  // namespace
}  // namespace covey::runtime
