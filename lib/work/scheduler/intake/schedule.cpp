#include "scheduler/intake/schedule.h"

#include <fmt/core.h>

#include <cstdlib>

#include "scheduler/intake/ticks.h"
#include "store/pauses.h"
#include "store/rules.h"

namespace covey::intake {
namespace {

using namespace std::chrono_literals;

constexpr Duration schedule_retry_pause = 1s;
constexpr Duration schedule_check_interval = 5s;
/// The node that has made a tick owed gets this long to store its instance alone.
constexpr Duration owed_patience = 2s;
/// Any node may fire, so one whose clock is further off would fire for all at the wrong time.
constexpr store::WallTime most_clock_error = 30'000;

struct Update {
  ScheduleState state;
  bool made = false;  ///< By this call.
  std::int64_t newly_skipped = 0;
  std::string error;
};

/// Edits the schedule's state if `edit` returns true.
Update edit_state(store::Store& store, const std::string& id,
                  const std::function<bool(const store::ClusterSettings&, ScheduleState&)>& edit) {
  Update update;
  store.edit_settings([&](store::ClusterSettings& settings) {
    update.state = state_in(settings, id);
    const std::int64_t skipped = update.state.skipped;
    update.made = edit(settings, update.state);
    update.newly_skipped = update.state.skipped - skipped;
    if (update.made) write_state(settings, id, update.state);
  });
  return update;
}

std::string clock_fault(store::WallTime own, store::WallTime shared) {
  const store::WallTime error = std::abs(own - shared);
  if (error <= most_clock_error) return {};
  return fmt::format("this node starts no ticks, since its clock is {} s {} the store's",
                     error / 1000, own > shared ? "ahead of" : "behind");
}

bool is_in_force(const store::ClusterSettings& settings, const std::string& id,
                 const ScheduleRule& rule) {
  const store::Rule values = store::rule_of(settings, schedule_kind, id);
  return !values.empty() && decode_schedule_rule(values.back().value) == rule;
}

}  // namespace

Schedule::Schedule(std::string id, ScheduleRule rule, StoreClock clock, Starter& starter,
                   runtime::Host& host)
    : id_(std::move(id)),
      rule_(std::move(rule)),
      clock_(std::move(clock)),
      starter_(starter),
      host_(host),
      trouble_(host, "schedule " + id_),
      skips_(host, "schedule " + id_ + " has skipped a tick") {
  adopt({});
}

void Schedule::follow(ScheduleState state) {
  if (state.revision > state_.revision) adopt(std::move(state));
}

void Schedule::adopt(ScheduleState state) {
  if (state.owed != state_.owed) start_owed_at_ = host_.now() + owed_patience;
  state_ = std::move(state);
  first_due_ = 0;
  record_ = {.cron_fired = system_time(state_.decided), .next_trigger = system_time(state_.next)};
  try {
    triggers_.emplace(runtime::TriggerTimes{{}, rule_.cron, rule_.zone}, record_, host_.now(),
                      system_time(host_.wall_time()));
  } catch (const ConfigError& error) {
    trouble_.set(fmt::format("this node cannot run {}: {}", rule_.times(), error.what()));
  }
}

void Schedule::advance(bool may_call) {
  if (!triggers_) return;
  const TimePoint now = host_.now();
  const runtime::SystemTime planned = record_.next_trigger;
  triggers_->tick(record_, now, system_time(host_.wall_time()));
  if (std::exchange(record_.due, false) && first_due_ == 0) first_due_ = wall_time_of(planned);
  if (busy_ || !may_call || now < next_call_) return;
  if (!state_.owed.empty()) {
    if (now >= start_owed_at_) start_owed();
  } else if (state_.times != rule_.times()) {
    update();
  } else if (first_due_ != 0 || now >= next_check_) {
    check_process();
  }
}

void Schedule::end_call(const std::string& error) {
  busy_ = false;
  if (!error.empty()) next_call_ = next_check_ = host_.now() + schedule_retry_pause;
  const bool ended = state_.times == rule_.times() && state_.next == 0;
  trouble_.set(error.empty() && ended ? rule_.times() + " names no time in the future" : error);
}

/// While the process cannot be started, ticks are left undecided, and so become missed ones.
void Schedule::check_process() {
  busy_ = true;
  next_check_ = host_.now() + schedule_check_interval;
  starter_.choose(rule_.process, [this](const Starter::Choice& choice) {
    if (!choice.version) return end_call(choice.error);
    if (first_due_ == 0) return check_clock();
    if (starter_.room(*choice.version) <= 0) return end_call(starter_.why_full(*choice.version));
    update();
  });
}

void Schedule::check_clock() {
  const auto fault = std::make_shared<std::string>();
  host_.with_store(
      runtime::Lane::unordered,
      [fault, clock = clock_, now = host_.wall_time()](store::Store& store) {
        *fault = clock_fault(now, clock(store));
      },
      [this, fault](const runtime::StoreResult& result) {
        end_call(result.ok() ? *fault : store_fault(result));
      });
}

void Schedule::update() {
  busy_ = true;
  const auto update = std::make_shared<Update>();
  const store::WallTime now = host_.wall_time();
  // The stored plan counts, unless it was made while every clock was far ahead.
  const store::WallTime planned = state_.decided - now > most_lateness ? first_due_ : state_.next;
  const store::WallTime first = state_.times == rule_.times() ? planned : 0;
  host_.with_store(
      runtime::Lane::unordered,
      [update, first, id = id_, rule = rule_, seen = state_, clock = clock_,
       now](store::Store& store) {
        update->error = clock_fault(now, clock(store));
        if (!update->error.empty()) return;
        const auto previous = rule.skips_overlap ? store.find(seen.last_instance) : std::nullopt;
        const DueTicks due = due_ticks(rule, first, now);
        *update = edit_state(store, id, [&](const auto& settings, ScheduleState& state) {
          if (state.revision != seen.revision || !state.owed.empty() || first > now ||
              !is_in_force(settings, id, rule))
            return false;
          decide(state, rule, due, store::paused_times(settings, id),
                 previous && store::is_active(previous->state));
          return true;
        });
      },
      [this, update](const runtime::StoreResult& result) {
        if (!result.ok()) return end_call(store_fault(result));
        if (!update->error.empty()) return end_call(update->error);
        // Most likely another rule is in force, as this node will soon read.
        if (update->state.revision == state_.revision && !update->made)
          next_call_ = host_.now() + 100ms;
        adopt(std::move(update->state));
        if (update->made) start_owed_at_ = {};
        if (update->newly_skipped > 0) skips_.set(state_.last_skip);
        end_call({});
      });
}

void Schedule::start_owed() {
  busy_ = true;
  starter_.choose(state_.owed_rule.process, [this, seen = state_](const Starter::Choice& choice) {
    if (choice.unknown && seen.owed_rule.process != rule_.process) return drop_owed();
    if (!choice.version) return end_call(choice.error);
    std::vector<store::Submission> submissions;
    try {
      for (const store::WallTime tick : seen.owed)
        submissions.push_back(submission_for(id_, seen.owed_rule, tick));
    } catch (const ConfigError& error) {
      return end_call(error.what());
    }
    const auto update = std::make_shared<Update>();
    starter_.start(
        *choice.version, std::move(submissions),
        [update, id = id_, ticks = seen.owed](store::Store& store, const auto& outcomes) {
          *update = edit_state(store, id, [&](const auto&, ScheduleState& state) {
            if (state.owed != ticks) return false;
            state.owed.clear();
            state.started += std::ssize(ticks);
            state.last = ticks.back();
            state.last_instance = outcomes.back().instance.id;
            return true;
          });
        },
        [this, update](const std::string& error) {
          if (error.empty()) adopt(std::move(update->state));
          end_call(error);
        });
  });
}

/// The schedule has been given another process, and the one for which ticks are owed has gone.
void Schedule::drop_owed() {
  const auto update = std::make_shared<Update>();
  host_.with_store(
      runtime::Lane::unordered,
      [update, id = id_, ticks = state_.owed](store::Store& store) {
        *update = edit_state(store, id, [&](const auto&, ScheduleState& state) {
          if (state.owed != ticks) return false;
          state.skipped += std::ssize(std::exchange(state.owed, {}));
          state.last_skip = fmt::format("process {} had been removed", state.owed_rule.process);
          return true;
        });
      },
      [this, update](const runtime::StoreResult& result) {
        if (result.ok()) adopt(std::move(update->state));
        end_call(result.ok() ? "" : store_fault(result));
      });
}

}  // namespace covey::intake
