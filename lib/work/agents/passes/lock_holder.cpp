#include "agents/passes/lock_holder.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "agents/records.h"
#include "agents/sql/query_digest.h"
#include "agents/sql/sql_agent.h"
#include "base/invariant.h"

namespace covey::agents {
namespace {

using store::AgentTables;
using store::LetterMark;

constexpr Duration save_interval = std::chrono::milliseconds(200);
/// This matters only if the message that follows a dismissal is lost.
constexpr Duration recount_interval = std::chrono::minutes(1);
/// Jobs that no worker has taken for this long are reported.
constexpr Duration unattended_time = std::chrono::seconds(3);

/// Removes every job from the store's queue whose key is not among these.
void keep_only(AgentTables& tables, const KeySet& keys, std::int64_t row_id) {
  std::vector<Job> jobs = queued_jobs(tables);
  std::erase_if(jobs, [&](const Job& job) { return !keys.contains(job.key); });
  tables.clear_jobs();
  queue_jobs(tables, {.id = row_id}, jobs);
}

/// Whether an operator has asked for a replay that has not begun. Writing the agent's row first
/// keeps a new request from being committed until this transaction has ended.
bool awaits_replay(AgentTables& tables, const PassRecord& record) {
  tables.add_requests(0, 0);
  return tables.row().replays > record.replays_served;
}

/// Removes what the last pass has left in the store.
void clear_pass(AgentTables& tables, const PassRecord& record) {
  tables.remove_marked_letters(LetterMark::revived);
  tables.clear_jobs();
  if (record.dead_letters > 0 && !awaits_replay(tables, record))
    tables.replace_marks(LetterMark::to_replay, LetterMark::dead);
}

}  // namespace

LockHolder::LockHolder(Context& context, Fetcher& fetcher, bool starting)
    : context_(context),
      fetcher_(fetcher),
      token_(context.state.token),
      record_(context.state.record),
      saved_(record_),
      triggers_({context.settings.trigger_interval, context.settings.trigger_cron,
                 context.settings.time_zone},
                record_, context.now(), context.wall_time()),
      producer_(queue_for(context.settings).producer(context, token_)) {
  invariant(context.state.holder == context.node.lease.holder(),
            "only the lock's holder runs passes");
  if (context.sql && !context.node.store_outlives_node && record_.claim_name.empty()) {
    record_.claim_name = std::to_string(context.host().random());
    context.sql->claims().set_cluster(context.settings.id, record_.claim_name);
  }
  record_.cron = context.settings.schedule();
  record_.cron_token = token_;
  attended_ = context.now();
  if (record_.phase == Phase::idle) {
    record_.due |= starting;
    record_.queue = context.settings.queue_kind();
    return;
  }
  resuming_ = resumed_ = true;
  calls_.with_store(context.transaction(store::Access::read, queued_jobs),
                    [this](std::vector<Job> in_store) { resume_pass(std::move(in_store)); });
}

/// Continues the pass of the previous lock holder, which may have had another queue or query.
void LockHolder::resume_pass(std::vector<Job> in_store) {
  const AgentSettings& settings = context_.settings;
  const bool was_store = record_.queue.empty() ? !in_store.empty() : record_.queue == "store";
  // Workers record their results in the store by themselves, so the saved count may be too high.
  if (was_store) record_.pending = std::ssize(in_store);
  if (!was_store || settings.queue != "store") {
    // The pending jobs will be fetched again, or posted again from the store's queue.
    record_.to_refetch += record_.pending;
    record_.posted_before += std::exchange(record_.pending, 0);
    if (record_.fetch_failures == 0) record_.exhausted = false;
  }
  // In a replay that release 0.1 began, the cursor is among the dead letters' keys.
  if (record_.phase == Phase::replaying && record_.query.empty())
    record_.cursor = settings.first_key;
  if (!record_.query.empty() && record_.query != query_digest(settings)) {
    // Going on might skip records, and starting again would repeat some.
    record_.error =
        "getJobs was changed in mid-pass, so the pass ends here; the next one starts from the "
        "first key";
    record_.fetch_failures = 1;
    record_.exhausted = true;
  }
  record_.queue = settings.queue_kind();
  record_.query = query_digest(settings);
  crashes_.resume_pass();
  accounted_ = context_.now();
  pass_.emplace(context_, fetcher_, *producer_, crashes_, token_, record_);
  leftovers_ = settings.queue != "store" && !in_store.empty();
  if (leftovers_) pass_->post_leftovers(std::move(in_store));
  // The crash is counted in the store before any job can cause another.
  save({}, [this] { resuming_ = false; });
}

void LockHolder::advance(const std::optional<Abort>& abort) {
  if (resuming_ || ending_ || stage_ == Stage::finished) return;
  triggers_.tick(record_, context_.now(), context_.wall_time());
  if (!pass_ && stage_ == Stage::working && !context_.state.paused && calls_.idle() &&
      saved_.phase == Phase::idle && context_.throttled.empty())
    begin_pass();
  // A pass and its database are saved in the store before any of its jobs is posted.
  const bool announced = saved_.passes == record_.passes && saved_.database == record_.database;
  const bool job_waits = crashes_.advance(saved_);
  if (pass_ && announced) advance_pass(abort);
  if (!calls_.idle() || stage_ == Stage::finished) return;
  if (!pass_ && stage_ != Stage::working) return finish();
  const bool due = !pass_ || !announced || job_waits || context_.now() >= next_save_;
  const bool recounts = record_.dead_letters > 0 && context_.now() >= next_recount_;
  if (due && (record_ != saved_ || !unsaved_letters_.empty() || recounts)) save();
}

void LockHolder::begin_pass() {
  const AgentState& state = context_.state;
  const bool replay = state.replays > record_.replays_served;
  if (!replay && !record_.due && state.triggers <= record_.served) return;
  if (replay) {
    record_.replays_served = state.replays;
  } else {
    record_.serving = std::max(record_.serving, state.triggers);
    record_.due = false;
  }
  record_.phase = replay ? Phase::replaying : Phase::running;
  record_.query = query_digest(context_.settings);
  attended_ = context_.now();
  record_.database = context_.sql ? unknown_database : "";
  record_.cursor = context_.settings.first_key;
  ++record_.passes;
  record_.id = std::hash<std::string>()(fmt::format("{} {}", state.holder, record_.passes));
  record_.posted_before = record_.posted;
  record_.failed = record_.fetch_failures = 0;
  record_.fetching = record_.posting = record_.executing = {};
  record_.exhausted = false;
  record_.error.clear();
  crashes_.begin_pass();
  pass_.emplace(context_, fetcher_, *producer_, crashes_, token_, record_);
  accounted_ = context_.now();
}

void LockHolder::advance_pass(const std::optional<Abort>& abort) {
  const bool paused = context_.state.paused;
  const Duration elapsed = context_.now() - std::exchange(accounted_, context_.now());
  const bool throttled = !context_.throttled.empty();
  if (!paused && !throttled) pass_->account(elapsed);
  const bool hold = paused || stage_ != Stage::working;
  std::optional<QueueReport> report = producer_->advance(hold);
  if (!report) return;
  take_report(*report);
  const bool settled = calls_.idle() && !pass_->in_call();
  if (stage_ != Stage::working) {
    if (calls_.idle() && (report->running == 0 || stage_ == Stage::leaving)) finish();
  } else if (abort && abort->applies_to(record_) && settled) {
    record_.error = abort->error;
    end_pass(true);
  } else if (!paused) {
    // Jobs that no node would run are not fetched, since their records may change meanwhile.
    const bool may_go_on = finish_leftovers(*report) && (!throttled || record_.exhausted);
    const Pass::Status status = pass_->advance(*report, may_go_on);
    if (status == Pass::Status::ended && calls_.idle()) end_pass(false);
    if (status == Pass::Status::hung) wind_down();
  }
}

void LockHolder::take_report(QueueReport& report) {
  std::ranges::move(report.dead, std::back_inserter(unsaved_letters_));
  std::ranges::move(pass_->take_letters(), std::back_inserter(unsaved_letters_));
  record_.pending = report.pending;
  record_.cursor =
      leftovers_ ? pass_->last_key() : report.refetch_after.value_or(pass_->last_key());
  record_.error = pass_->error().empty() ? report.error : pass_->error();
  if (is_unattended(report) && record_.error.empty()) record_.error = no_node_takes_jobs;
}

/// Whether jobs have waited for a while, and no node has taken one. A lock holder with threads
/// would take them itself, or say why it does not.
bool LockHolder::is_unattended(const QueueReport& report) {
  const std::int64_t ended = record_.posted - report.pending;
  const bool moved = std::exchange(ended_jobs_, ended) != ended;
  const bool waiting = report.pending > report.delayed && report.running == 0 && !report.claimed;
  const bool held = context_.state.paused || !context_.throttled.empty();
  if (moved || !waiting || held) attended_ = context_.now();
  return context_.threads() == 0 && context_.now() >= attended_ + unattended_time;
}

bool LockHolder::finish_leftovers(const QueueReport& report) {
  if (leftovers_ && !pass_->has_page() && report.pending == 0 && calls_.idle()) {
    save([](AgentTables& tables) { tables.clear_jobs(); }, [this] { leftovers_ = false; });
  }
  return !leftovers_;
}

void LockHolder::end_pass(bool aborted) {
  ending_ = true;
  const auto not_replayed = std::make_shared<std::int64_t>();
  // A resumed pass that cannot fetch loses the jobs that the last lock holder had posted.
  const bool drops_jobs = aborted || (resumed_ && record_.fetch_failures > 0);
  const auto check_letters = [drops_jobs, not_replayed, record = record_](AgentTables& tables) {
    // The jobs of these dead letters may not have run again, so the letters are kept.
    if (drops_jobs) tables.replace_marks(LetterMark::revived, LetterMark::dead);
    if (record.phase == Phase::replaying && !awaits_replay(tables, record))
      *not_replayed = tables.count_letters(record.passes).to_replay;
  };
  save(check_letters, [this, not_replayed] { close_pass(*not_replayed); });
}

void LockHolder::close_pass(std::int64_t not_replayed) {
  // Workers may still have jobs of an aborted pass. Giving up the lock changes the fencing token,
  // so that their results are ignored.
  // That also keeps them from taking the next pass's jobs for those of this pass's database.
  if (record_.pending > 0 || (context_.sql && resumed_ && record_.fetch_failures > 0)) wind_down();
  const bool cut_short = pass_->cut_short();
  record_.to_refetch = 0;
  record_.posted_before += std::exchange(record_.pending, 0);
  const bool faulted = !record_.error.empty() || record_.failed > 0;
  if (faulted && record_.serving > record_.served) record_.faulted = record_.serving;
  record_.served = record_.serving;
  record_.phase = Phase::idle;
  pass_.reset();
  crashes_.end_pass();
  ending_ = leftovers_ = resumed_ = false;
  const std::int64_t jobs = record_.posted - record_.posted_before;
  context_.log(
      faulted    ? LogLevel::warning
      : jobs > 0 ? LogLevel::info
                 : LogLevel::debug,
      fmt::format("pass {} ended{}: {} done, {} failed", record_.passes,
                  record_.error.empty() ? "" : " early", jobs - record_.failed, record_.failed));
  if (not_replayed == 0 || !record_.error.empty()) return;
  if (cut_short) {
    record_.error = fmt::format(
        "the replay did not reach {} of the dead letters, since getJobs gives the same page again "
        "and does not go on from the last key. To run all that it finds: covey agent trigger {}",
        not_replayed, context_.settings.id);
    return;
  }
  record_.error = fmt::format(
      "getJobs no longer finds {} of the dead letters, so they were not replayed. To remove them, "
      "run: covey agent dismiss {} KEY..",
      not_replayed, context_.settings.id);
}

void LockHolder::finish() {
  stage_ = Stage::finished;
  note_hand_over(record_);
  if (!leftovers_ || pass_->has_page()) return save();
  producer_->list_unfinished([this](const Keys& keys) {
    save([keys = KeySet(keys.begin(), keys.end()),
          id = context_.host().random()](AgentTables& tables) { keep_only(tables, keys, id); });
  });
}

runtime::StoreCall LockHolder::last_call() const {
  if (!pass_) return {};
  return context_.transaction(store::Access::write, [token = token_](AgentTables& tables) {
    const store::Lease lock = tables.pin_lock();
    if (lock.holder.empty() || lock.token != token) return;
    PassRecord record = state_of(tables.row()).record;
    note_hand_over(record);
    tables.save(row_of(record));
  });
}

void LockHolder::save(const store::AgentWork& before, runtime::Action done) {
  invariant(record_.passes >= saved_.passes && record_.served >= saved_.served &&
                record_.posted >= saved_.posted,
            "an agent's record only moves forward");
  next_recount_ = context_.now() + recount_interval;
  auto write = [before, token = token_, record = record_,
                letters = std::exchange(unsaved_letters_, {})](AgentTables& tables) mutable {
    require_lock(tables, token);
    if (before) before(tables);
    for (const DeadLetter& letter : letters) tables.put_letter(row_of(letter));
    if (record.phase == Phase::idle) clear_pass(tables, record);
    const store::LetterCounts counts = tables.count_letters(record.passes);
    record.dead_letters = counts.all;
    if (record.phase != Phase::idle) record.failed = counts.of_pass;
    tables.save(row_of(record));
    return record;
  };
  calls_.with_store(context_.transaction(store::Access::write, std::move(write)),
                    [this, done = std::move(done)](PassRecord written) {
                      if (!written.error.empty() && written.error != saved_.error)
                        context_.log(LogLevel::warning, written.error);
                      if (written.phase != saved_.phase || written.database != saved_.database)
                        context_.send_to_all(StateChanged{});
                      record_.dead_letters = written.dead_letters;
                      record_.failed = written.failed;
                      saved_ = std::move(written);
                      next_save_ = context_.now() + save_interval;
                      context_.state_stale = true;
                      if (done) done();
                    });
}

}  // namespace covey::agents
