#include "scheduler/intake/ticks.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>

namespace covey::intake {
namespace {

/// After this many, the count goes on with the last day's ticks. A clock may be wrong by decades.
constexpr std::int64_t most_ticks_counted = 100'000;

void skip(ScheduleState& state, std::int64_t count, const std::string& reason) {
  if (count == 0) return;
  state.skipped += count;
  state.last_skip = reason;
}

}  // namespace

runtime::SystemTime system_time(store::WallTime time) {
  return runtime::SystemTime(std::chrono::milliseconds(time));
}

store::WallTime wall_time_of(runtime::SystemTime time) {
  if (time == runtime::SystemTime::max()) return 0;
  return time.time_since_epoch() / std::chrono::milliseconds(1);
}

DueTicks due_ticks(const ScheduleRule& rule, store::WallTime first, store::WallTime now) {
  const runtime::Cron cron(rule.cron, runtime::load_zone(rule.zone));
  const auto after = [&](store::WallTime time) {
    return wall_time_of(cron.next(system_time(time)));
  };
  constexpr store::WallTime day = std::chrono::days(1) / std::chrono::milliseconds(1);
  std::deque<store::WallTime> latest;
  std::int64_t count = 0;
  for (store::WallTime tick = first; tick != 0 && tick <= now; tick = after(tick)) {
    latest.push_back(tick);
    if (latest.size() > most_owed) latest.pop_front();
    if (++count == most_ticks_counted) tick = std::max(tick, now - day);
  }
  const std::size_t least = rule.missed == Missed::all ? most_owed : rule.missed == Missed::once;
  while (latest.size() > least && now - latest.front() > most_lateness) latest.pop_front();
  return {{latest.begin(), latest.end()}, count - std::ssize(latest), now, after(now)};
}

void decide(ScheduleState& state, const ScheduleRule& rule, DueTicks due,
            const store::PausedTimes& pauses, bool previous_runs) {
  state.times = rule.times();
  state.decided = due.now;
  state.next = due.next;
  std::vector<store::WallTime>& ticks = due.wanted;
  const auto was_paused = [&](store::WallTime tick) {
    return std::ranges::any_of(
        pauses, [&](const auto& pause) { return pause.first <= tick && tick < pause.second; });
  };
  const auto paused = static_cast<std::int64_t>(std::erase_if(ticks, was_paused));
  skip(state, due.missed, "no node could start it within a minute");
  skip(state, paused, "the schedule was paused");
  if (paused > 0 && ticks.empty()) return;
  if (rule.skips_overlap && previous_runs) {
    return skip(state, std::ssize(ticks),
                fmt::format("instance {} had not ended", state.last_instance));
  }
  if (rule.skips_overlap && ticks.size() > 1) {
    skip(state, std::ssize(ticks) - 1, "the next tick was due as well");
    ticks = {ticks.back()};
  }
  state.owed = std::move(ticks);
  state.owed_rule = rule;
}

store::Submission submission_for(const std::string& id, const ScheduleRule& rule,
                                 store::WallTime tick) {
  const std::string time =
      cctz::format("%Y-%m-%dT%H:%M:%S%Ez", system_time(tick), runtime::load_zone(rule.zone));
  store::Submission submission;
  submission.instance.key = fmt::format("schedule/{}/{}", id, tick / 1000);
  submission.instance.label = id + " " + time;
  submission.instance.order_key = rule.order_key;
  submission.instance.attributes = {{"schedule", id}, {"tick", time}};
  submission.document = Bytes(rule.document);
  return submission;
}

}  // namespace covey::intake
