#include "agents/term.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "agents/query_digest.h"

namespace covey::agents {
namespace {

constexpr Duration save_interval = std::chrono::milliseconds(200);
/// Without bulk sending a page is thousands of posts, too many to tend the queue after each.
constexpr Duration tend_interval_while_posting = std::chrono::milliseconds(50);

}  // namespace

Term::Term(Parts parts, std::int64_t token, Progress progress, bool starting)
    : parts_(parts),
      token_(token),
      progress_(std::move(progress)),
      saved_(progress_),
      timers_(parts.context.settings, progress_, Clock::now(), WallClock::now()) {
  if (progress_.phase == Phase::idle) {
    progress_.due |= starting;
  } else {
    resume_pass();
  }
  progress_.queue = parts_.context.settings.queue_kind();
  progress_.query = query_digest(parts_.context.settings);
  parts_.queue.begin(token);
}

/// The last holder may have had another queue, or another query.
void Term::resume_pass() {
  const AgentSettings& settings = parts_.context.settings;
  std::vector<Job> in_store = parts_.ledger.queued_in_store();
  const bool was_store = progress_.queue.empty() ? !in_store.empty() : progress_.queue == "store";
  const bool fetch_again = !was_store || settings.queue != "store";
  if (fetch_again) progress_.posted_before += std::exchange(progress_.pending, 0);
  if (progress_.phase == Phase::running && !progress_.query.empty() &&
      progress_.query != query_digest(settings)) {
    // Going on might skip records, and starting again would repeat some.
    progress_.error =
        "getJobs was changed in mid-pass, so the pass ends here; the next one starts from the "
        "first key";
    progress_.fetch_failures = 1;
    progress_.exhausted = true;
  }
  if (fetch_again && progress_.fetch_failures == 0) progress_.exhausted = false;
  if (settings.queue == "store") in_store.clear();
  leftovers_ = !in_store.empty();
  pass_.emplace(parts_, token_, progress_, std::move(in_store));
}

Term::~Term() {
  parts_.source.abandon();
  parts_.queue.end();
}

std::optional<Duration> Term::step(const State& state, const std::optional<Objection>& objection) {
  const auto account = [&] {
    const TimePoint now = Clock::now();
    const Duration elapsed = now - std::exchange(accounted_, now);
    return state.paused ? Duration::zero() : elapsed;
  };
  timers_.tick(progress_, Clock::now(), WallClock::now());
  if (!pass_ && !state.paused && !spent_) begin_pass(state);
  if (pass_ && !pass_->fetching() && objection && objection->applies_to(progress_)) {
    abort_pass(objection->error);
  }
  if (!pass_) {
    save();
    account();
    return spent_ ? std::nullopt : std::optional(backlog_.patience);
  }
  // The store learns of a pass before any of its jobs.
  if (saved_.passes != progress_.passes) save();
  if (!pass_->posting() || Clock::now() >= next_tend_) tend(state.paused);
  pass_->account(account());
  const bool posting = pass_->posting();
  if (leftovers_ && !posting && backlog_.pending == 0) {
    save();  // Their dead letters.
    parts_.ledger.keep_in_store({});
    leftovers_ = false;
  }
  const bool waits = state.paused || (leftovers_ && !posting);
  const Pass::Step step = waits ? Pass::Step::waiting : pass_->step(backlog_);
  if (posting) progress_.posting += account();
  if (step == Pass::Step::ended) end_pass();
  if (step == Pass::Step::hung || (pass_ && Clock::now() >= next_save_)) tend(state.paused);
  if (!pass_ || step == Pass::Step::hung || Clock::now() >= next_save_) save();
  if (step == Pass::Step::hung) return {};
  return step == Pass::Step::waiting ? backlog_.patience : Duration::zero();
}

bool Term::wind_down() {
  if (pass_) tend(true);
  if (leftovers_ && !pass_->posting()) parts_.ledger.keep_in_store(parts_.queue.unfinished());
  save();
  return !pass_ || backlog_.running == 0;
}

void Term::tend(bool hold) {
  backlog_ = parts_.queue.tend(hold);
  next_tend_ = Clock::now() + tend_interval_while_posting;
  std::ranges::move(backlog_.dead, std::back_inserter(unsaved_));
  progress_.pending = backlog_.pending;
  progress_.cursor =
      leftovers_ ? pass_->last_key() : backlog_.refetch_after.value_or(pass_->last_key());
  progress_.error = pass_->error().empty() ? backlog_.error : pass_->error();
}

void Term::begin_pass(const State& state) {
  if (saved_.phase != Phase::idle) save();
  const bool replay = state.replays > progress_.replays_served;
  if (!replay && !progress_.due && state.triggers <= progress_.served) return;
  if (replay) {
    progress_.replays_served = state.replays;
  } else {
    progress_.serving = std::max(progress_.serving, state.triggers);
    progress_.due = false;
  }
  progress_.phase = replay ? Phase::replaying : Phase::running;
  progress_.cursor = replay ? "" : parts_.context.settings.first_key;
  ++progress_.passes;
  progress_.posted_before = progress_.posted;
  progress_.failed = progress_.fetch_failures = 0;
  progress_.fetching = progress_.posting = progress_.executing = {};
  progress_.exhausted = false;
  progress_.error.clear();
  pass_.emplace(parts_, token_, progress_);
  accounted_ = Clock::now();
}

void Term::abort_pass(const std::string& error) {
  tend(true);
  spent_ = progress_.pending > 0;
  leftovers_ = false;
  parts_.ledger.cancel_revivals();
  progress_.error = error;
  end_pass();
}

void Term::end_pass() {
  save();                                                          // Counts the dead letters.
  progress_.posted_before += std::exchange(progress_.pending, 0);  // Those of an aborted pass.
  const bool faulted = !progress_.error.empty() || progress_.failed > 0;
  if (faulted && progress_.serving > progress_.served) progress_.faulted = progress_.serving;
  progress_.served = progress_.serving;
  progress_.phase = Phase::idle;
  pass_.reset();
  backlog_ = {};
  const std::int64_t jobs = progress_.posted - progress_.posted_before;
  parts_.context.log(faulted    ? LogLevel::warning
                     : jobs > 0 ? LogLevel::info
                                : LogLevel::debug,
                     fmt::format("pass {} ended{}: {} done, {} failed", progress_.passes,
                                 progress_.error.empty() ? "" : " early", jobs - progress_.failed,
                                 progress_.failed));
}

void Term::save() {
  if (progress_ == saved_ && unsaved_.empty()) return;
  parts_.ledger.save(token_, progress_, unsaved_);
  unsaved_.clear();
  next_save_ = Clock::now() + save_interval;
  if (!progress_.error.empty() && progress_.error != saved_.error) {
    parts_.context.log(LogLevel::warning, progress_.error);
  }
  const bool changed_phase = progress_.phase != saved_.phase;
  saved_ = progress_;
  parts_.context.state_changed = true;
  if (changed_phase) parts_.context.nudge_others({true});
}

}  // namespace covey::agents
