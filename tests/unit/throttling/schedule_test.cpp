#include "throttling/schedule.h"

#include "fixture.h"

namespace covey::throttling {

using namespace std::chrono;

TEST_CASE("windows follow the wall clock of their zone, through its changes") {
  const Schedule schedule({"Mon-Fri 08:00-18:00", "12:00-13:00", "Europe/Berlin"});
  const sys_days winter_friday = 2026y / March / 27, summer_monday = 2026y / March / 30;
  CHECK(schedule.refusal_reason(winter_friday + 6h + 59min) == "closed until Friday 08:00");
  CHECK(schedule.refusal_reason(winter_friday + 7h).empty());
  CHECK(schedule.refusal_reason(winter_friday + 11h) == "closed until Friday 13:00");
  CHECK(schedule.refusal_reason(winter_friday + 17h) == "closed until Monday 08:00");
  CHECK(schedule.refusal_reason(summer_monday + 6h).empty());
  CHECK((schedule.next_opening(winter_friday + 17h + 5s) == summer_monday + 6h));
  CHECK_FALSE(Schedule({"Mon", "Mon"}).next_opening(winter_friday).has_value());
}

TEST_CASE("windows may be written in several ways") {
  const auto same = [](const char* one, const char* other) {
    return parse_windows(one) == parse_windows(other);
  };
  CHECK(parse_windows("Mon-Fri 08:00-18:00").count() == 5 * 600);
  CHECK(same("monday \u2013 FRIDAY\u00a0 8 - 18;", "Mon-Fri 08:00-18:00"));
  CHECK(same("Mon, Wed 9:00-10:00, 11:00-12:00", "Mon 9-10 11-12; Wed 9-10; Wed 11-12"));
  CHECK(same("Mon 9-10, Sat", "Mon 9-10; Sat 00:00-24:00"));
  CHECK(same("Sun 22:00-06:00", "Sun 22:00-24:00; Mon 00:00-06:00"));
  CHECK(same("Sat-Mon", "Sat, Sun, Mon"));
  CHECK(same("22:00-00:00", "Mon-Sun 22-24"));
}

TEST_CASE("a window or zone that cannot be read is an error that names its key") {
  for (const char* bad : {"Mo", "Mon-", "08:00", "8-25", "8:60-9", "8-8", "8am-5pm", "8-18 Sat",
                          ",", "-", "8:-9", "Mon-Tue-Wed"}) {
    CAPTURE(bad);
    CHECK_THROWS_WITH_AS(settings_of({{".windows.accept", bad}}),
                         doctest::Contains("windows.accept"), ConfigError);
  }
  CHECK_THROWS_WITH_AS(settings_of({{".windows.refuse", "Sun"}, {".windows.zone", "Berlin"}}),
                       doctest::Contains("is no time zone"), ConfigError);
}

}  // namespace covey::throttling
