#include "scheduler/intake/ticks.h"
#include "source_scene.h"

namespace covey::test {
namespace {

using Ticks = std::vector<std::string>;

struct ScheduleScene : SourceScene {
  ScheduleScene(const char* cron, const char* time_in_utc, const Keys& more = {},
                std::uint64_t seed = 1)
      : SourceScene(seed) {
    set_clocks(time_in_utc);
    set({{"schedule.s.cron", cron}, {"schedule.s.process", "work"}});
    set(more);
  }

  void set_clocks(const char* time_in_utc) {
    runtime::SystemTime wall;
    REQUIRE(cctz::parse("%Y-%m-%d %H:%M:%S", time_in_utc, cctz::utc_time_zone(), &wall));
    wall_clock_offset = wall.time_since_epoch() - time.now().time_since_epoch();
  }

  /// Lets the only node be away until that time.
  void restart_at(const char* time_in_utc) {
    kill((*this)["n1"]);
    set_clocks(time_in_utc);
    add("n1");
    time.run_for(15s);
  }

  /// The local time of day of each instance's tick.
  Ticks ticks() {
    Ticks all;
    for (const store::Instance& each : rows())
      all.push_back(each.attributes.at("tick").substr(11, 8));
    return all;
  }
};

TEST_CASE("three nodes start one instance for each tick") {
  ScheduleScene scene("*/10 * * * * ?", "2026-05-01 12:00:01",
                      {{"schedule.s.document", "text"}, {"schedule.s.zone", "Asia/Tokyo"}});
  scene.start(3);
  scene.time.run_for(30s);
  CHECK(scene.ticks() == Ticks{"21:00:10", "21:00:20", "21:00:30"});
  const store::Instance last = scene.rows().back();
  CHECK(last.label == "s 2026-05-01T21:00:30+09:00");
  CHECK(scene.original(last) == "text");
  const ScheduleStatus shown = scene.schedule_shown();
  CHECK(shown.last_instance == last.id);
  CHECK(*shown.next - *shown.last == 10s);
  CHECK((shown.started == 3 && shown.skipped == 0 && shown.error.empty()));
}

TEST_CASE("no tick is lost or repeated through kills, freezes, a failing store and uneven clocks") {
  for (std::uint64_t seed = 1; seed <= seed_count(10); ++seed) {
    CAPTURE(seed);
    ScheduleScene scene("* * * * * ?", "2026-05-01 12:00:00", {}, seed);
    scene.settings.lease = 1s;
    scene.store_delay = 40ms;
    scene.start(3);
    scene.inflict_faults(30s, [&] {
      if (scene.time.chance(0.05)) scene["n2"].clock_error = scene.time.up_to(6s) - 3s;
    });
    scene.time.run_for(10s);
    REQUIRE(scene.run_until(
        [&] { return scene.schedule_shown().started == std::ssize(scene.rows()); }, 5s));
    const Ticks ticks = scene.ticks();
    const auto second = [](const std::string& tick) { return std::stoi(tick.substr(6)); };
    REQUIRE(ticks.size() > 35);
    for (std::size_t index = 1; index < ticks.size(); ++index)
      CHECK(second(ticks[index]) == (second(ticks[index - 1]) + 1) % 60);
    CHECK(scene.schedule_shown().skipped == 0);
  }
}

TEST_CASE("ticks for which no node ran follow the schedule's rule, and are counted") {
  const std::map<std::string, Ticks> expected{
      {"once", {"15:00:00"}}, {"skip", {}}, {"all", {"13:00:00", "14:00:00", "15:00:00"}}};
  for (const auto& each : expected) {
    ScheduleScene scene("@hourly", "2026-05-01 12:30:00", {{"schedule.s.missed", each.first}});
    scene.start(1);
    scene.restart_at("2026-05-01 15:30:00");
    CHECK(scene.ticks() == each.second);
    CHECK(scene.schedule_shown().skipped == 3 - std::ssize(each.second));
  }
}

TEST_CASE("a tick that is less than a minute late is not missed") {
  ScheduleScene scene("@hourly", "2026-05-01 12:30:00", {{"schedule.s.missed", "skip"}});
  scene.start(1);
  scene.restart_at("2026-05-01 13:00:30");
  CHECK(scene.ticks() == Ticks{"13:00:00"});
}

TEST_CASE("the ticks of decades are not all counted or made up") {
  const intake::ScheduleRule rule{.cron = "* * * * * ?", .missed = intake::Missed::all};
  const intake::DueTicks due = intake::due_ticks(rule, 1000, 1'800'000'000'000);
  CHECK(due.wanted.size() == intake::most_owed);
  CHECK(due.wanted.back() == 1'800'000'000'000);
  CHECK(due.missed < 200'000);
}

TEST_CASE("a daily tick comes once on the days when clocks change") {
  const Keys keys{{"schedule.s.zone", "Europe/Berlin"}, {"schedule.s.missed", "all"}};
  ScheduleScene spring("30 2 * * *", "2026-03-28 12:00:00", keys);
  spring.start(1);
  spring.restart_at("2026-03-30 12:00:00");
  CHECK(spring.ticks() == Ticks{"03:00:00", "02:30:00"});
  ScheduleScene autumn("30 2 * * *", "2026-10-25 00:29:55", keys);
  autumn.start(1);
  autumn.time.run_for(10s);
  autumn.restart_at("2026-10-25 01:29:50");
  CHECK(autumn.ticks() == Ticks{"02:30:00"});
}

TEST_CASE("a tick overlaps the previous instance, is skipped, or waits behind an order key") {
  const auto starts = [](const Keys& keys, std::int64_t skipped) {
    ScheduleScene scene("*/10 * * * * ?", "2026-05-01 12:00:01", keys);
    scene.set({{"schedule.s.document", "15000000"}});
    scene.start(2);
    scene.time.run_for(40s);
    CHECK(scene.schedule_shown().skipped == skipped);
    return scene.records.size();
  };
  CHECK(starts({}, 0) == 4);
  CHECK(starts({{"schedule.s.overlap", "skip"}}, 2) == 2);
  CHECK(starts({{"schedule.s.orderKey", "s"}}, 0) == 3);
}

TEST_CASE("ticks in a pause are skipped for good") {
  ScheduleScene scene("*/10 * * * * ?", "2026-05-01 12:00:01", {{"schedule.s.missed", "all"}});
  scene.start(2);
  scene.pause(PauseKind::schedule, "s", true);
  scene.time.run_for(22s);
  scene.pause(PauseKind::schedule, "s", false);
  scene.time.run_for(10s);
  CHECK(scene.ticks() == Ticks{"12:00:30"});
  CHECK(scene.schedule_shown().skipped == 2);
  CHECK(scene.schedule_shown().last_skip == "the schedule was paused");
}

TEST_CASE("ticks in a pause that ends while no node runs are skipped too") {
  ScheduleScene scene("*/10 * * * * ?", "2026-05-01 12:00:01", {{"schedule.s.missed", "all"}});
  scene.start(1);
  const store::WallTime until =
      (scene.time.now().time_since_epoch() + scene.wall_clock_offset + 22s) / 1ms;
  scene.stores.front().edit_settings(
      [&](auto& all) { store::set_pause(all, {PauseKind::schedule, "s", "", until}); });
  scene.kill(scene["n1"]);
  scene.time.run_for(30s);
  scene.add("n2");
  scene.time.run_for(5s);
  CHECK(scene.ticks() == Ticks{"12:00:30"});
  CHECK(scene.schedule_shown().skipped == 2);
}

TEST_CASE("while no node runs, only the ticks within pauses are skipped") {
  ScheduleScene scene("*/10 * * * * ?", "2026-05-01 12:00:01", {{"schedule.s.missed", "all"}});
  scene.start(1);
  scene.time.run_for(1s);
  scene.kill(scene["n1"]);
  for (const bool paused : {true, false, true, false}) {
    scene.time.run_for(10s);
    scene.pause(PauseKind::schedule, "s", paused);
  }
  scene.add("n2");
  scene.time.run_for(5s);
  CHECK(scene.ticks() == Ticks{"12:00:10", "12:00:30"});
  CHECK(scene.schedule_shown().skipped == 2);
}

TEST_CASE("of two expressions only the newer fires, even once its node is gone") {
  ScheduleScene scene("0/10 * * * * ?", "2026-05-01 12:00:01");
  scene.start(2);
  scene.time.run_for(10s);
  scene.set({{"schedule.s.cron", "5/10 * * * * ?"}});
  scene["n2"].reload();
  scene.time.run_for(10s);
  CHECK(scene.warns("n1", "schedule s: its settings here differ from the newer ones of n2"));
  CHECK(scene.schedule_shown().error.starts_with("n1: its settings here differ"));
  scene.kill(scene["n2"]);
  scene.time.run_for(20s);
  CHECK(scene.ticks() == Ticks{"12:00:10", "12:00:15", "12:00:25", "12:00:35"});
  scene["n1"].reload();
  scene.time.run_for(1s);
  CHECK(scene.schedule_shown().error.empty());
}

TEST_CASE("a node whose clock is wrong fires nothing, and says so") {
  ScheduleScene scene("@hourly", "2026-05-01 12:59:40");
  scene.start(1);
  scene.add("n2").clock_error = 2h;
  scene.add("n3").clock_error = -2h;
  scene.time.run_for(10s);
  CHECK(scene.ticks().empty());
  CHECK(scene.warns("n2", "s ahead of the store's"));
  CHECK(scene.warns("n3", "s behind the store's"));
  scene.time.run_for(15s);
  CHECK(scene.ticks() == Ticks{"13:00:00"});
}

TEST_CASE("a schedule that cannot fire says so before its first tick") {
  ScheduleScene unknown("@daily", "2026-05-01 12:00:00", {{"schedule.s.process", "wrok"}});
  unknown.start(1);
  unknown.time.run_for(2s);
  CHECK(unknown.schedule_shown().error == "n1: no running node has a process named wrok");
  ScheduleScene past("0 0 0 1 1 ? 2020", "2026-05-01 12:00:00");
  past.start(1);
  CHECK(past.warns("n1", "names no time in the future"));
}

TEST_CASE("a schedule that is removed and later added again makes up no ticks") {
  ScheduleScene scene("@hourly", "2026-05-01 12:30:00");
  scene.start(1);
  const intake::Settings before = std::exchange(scene.sources, {});
  scene.restart_at("2026-05-01 12:40:00");
  scene.sources = before;
  scene.restart_at("2026-05-01 15:30:00");
  CHECK(scene.ticks().empty());
  CHECK(scene.schedule_shown().next.has_value());
}

}  // namespace
}  // namespace covey::test
