#include "agents/passes/pass.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "agents/passes/page_check.h"
#include "agents/records.h"
#include "config/text.h"
#include "runtime/environment_fault.h"
#include "store/text.h"

namespace covey::agents {
namespace {

constexpr int fetch_tries = 3;
constexpr Duration least_outage_pause = std::chrono::milliseconds(200);
/// Without bulk sending a page is thousands of posts, which must not hold up the loop.
constexpr int most_posts_at_once = 1000;
constexpr std::size_t max_page_ends = 10000;
/// Jobs that wait for a retry hold up the fetching only once they would fill this many pages.
constexpr std::int64_t max_pending_pages = 4;

void check_job(const Job& job) {
  if (job.key.empty()) throw ConfigError("getJobs gave an empty or null key");
  if (job.key.size() > max_key_bytes || !store::is_text(job.key)) {
    throw ConfigError(
        fmt::format("getJobs gave a key that is not UTF-8 text of up to {} bytes", max_key_bytes));
  }
  if (job.data.size() > max_data_bytes) {
    throw ConfigError(fmt::format("getJobs gave more than {} bytes of data for '{}'",
                                  max_data_bytes, config::excerpt(job.key)));
  }
}

}  // namespace

Pass::Pass(Context& context, Fetcher& fetcher, JobProducer& producer, const CrashWatch& crashes,
           std::int64_t token, PassRecord& record)
    : context_(context),
      settings_(context.settings),
      fetcher_(fetcher),
      producer_(producer),
      crashes_(crashes),
      token_(token),
      record_(record),
      last_key_(record.cursor),
      error_(record.fetch_failures > 0 ? record.error : "") {}

void Pass::post_leftovers(std::vector<Job> jobs) {
  page_ = std::move(jobs);
  page_end_ = last_key_;
  moves_cursor_ = false;
  check_lock();
}

Pass::Status Pass::advance(const QueueReport& queue, bool may_fetch) {
  if (step_ == Step::fetching) return collect();
  if (step_ == Step::ready_to_post) {
    for (int posts = 0; step_ == Step::ready_to_post && posts < most_posts_at_once; ++posts) post();
    // The queue's report is out of date now, so make the event loop run again at once.
    context_.host().after({}, [] {});
    return Status::going;
  }
  if (step_ != Step::resting || !may_fetch) return Status::going;
  if (record_.exhausted) return queue.pending == 0 ? Status::ended : Status::going;
  if (has_room(queue) && context_.now() >= retry_at_ && !fetcher_.busy()) fetch();
  return Status::going;
}

bool Pass::has_room(const QueueReport& queue) const {
  const auto buffer = static_cast<std::int64_t>(settings_.buffer);
  if (stalled_) return queue.pending == 0;
  return queue.pending - queue.delayed <= buffer && queue.pending <= buffer * max_pending_pages;
}

void Pass::account(Duration elapsed) {
  const bool fetching =
      step_ == Step::listing || step_ == Step::fetching || (!error_.empty() && !record_.exhausted);
  (fetching                 ? record_.fetching
   : step_ != Step::resting ? record_.posting
                            : record_.executing) += elapsed;
}

void Pass::fetch() {
  step_ = Step::listing;
  producer_.list_unfinished([this](Keys keys) {
    unfinished_ = std::move(keys);
    step_ = Step::fetching;
    fetch_deadline_ = context_.now() + settings_.get_jobs_timeout;
    fetcher_.start({last_key_, first_, replaying(), record_.database});
  });
}

Pass::Status Pass::collect() {
  const bool overdue = context_.now() >= fetch_deadline_;
  try {
    std::optional<Fetcher::Page> page = fetcher_.collect();
    if (!page) return overdue ? time_out() : Status::going;
    record_.database = std::move(page->database);
    accept(std::move(page->jobs));
  } catch (const ConfigError& error) {
    fail(error.what(), 1);
  } catch (const store::Unreachable& error) {
    // The database cancels a query at the same deadline. That is a timeout, not an outage.
    if (overdue) return time_out();
    wait(fmt::format("getJobs waits for its database: {}", error.what()));
  } catch (const runtime::EnvironmentFault& fault) {
    wait(fmt::format("getJobs waits until {} can start it: {}", context_.name(), fault.what()));
  } catch (const std::exception& error) {
    fail(fmt::format("getJobs: {}", error.what()), fetch_tries);
  } catch (...) {
    fail("getJobs threw something that is no std::exception", fetch_tries);
  }
  if (step_ == Step::resting) context_.host().after({}, [] {});
  return Status::going;
}

Pass::Status Pass::time_out() {
  fetcher_.abandon();
  fail(fmt::format("getJobs has not returned on {} after agent.{}.getJobs.timeout", context_.name(),
                   settings_.id),
       fetch_tries);
  return Status::hung;
}

void Pass::accept(std::vector<Job> page) {
  std::ranges::for_each(page, check_job);
  step_ = Step::resting;
  record_.last_fetch = context_.wall_time();
  record_.fetch_failures = outages_ = 0;
  error_.clear();
  // A query with >= gives the last key again, which is new only if it is the first key.
  if (!std::exchange(first_, false) || last_key_ != settings_.first_key) {
    if (page.size() == 1 && page[0].key == last_key_) page.clear();
    unfinished_.push_back(last_key_);
  }
  record_.exhausted = page.empty();
  if (record_.exhausted) {
    record_.to_refetch = 0;
    return;
  }
  if (page_ends_.size() == max_page_ends) page_ends_.clear();
  if (!page_ends_.insert(page.back().key).second) {
    // A query may return the same page until its jobs have changed the rows. So it gets one more
    // try after those jobs have ended.
    if (!std::exchange(stalled_, true)) return;
    // The jobs that a replay leaves out never change their rows.
    record_.exhausted = cut_short_ = replaying();
    if (!record_.exhausted)
      fail("getJobs gives the same records again: it must go on from the last key", 1);
    return;
  }
  stalled_ = false;
  page_end_ = page.back().key;
  remove_keys(page, std::exchange(unfinished_, {}));
  page_ = std::move(page);
  moves_cursor_ = true;
  check_lock();
}

/// Checks that this node still has the lock before the page is posted, since the query may have
/// taken a long time. The same transaction revives the dead letters of the page's jobs.
void Pass::check_lock() {
  using store::LetterMark;
  next_ = 0;
  if (page_.empty()) return start_posting();
  step_ = Step::checking_lock;
  const bool filters = replaying() && moves_cursor_;
  std::vector<std::string> keys;
  for (Job& job : page_) {
    job.attempt = 1;
    if (record_.dead_letters > 0) keys.push_back(job.key);
  }
  const store::Access access = keys.empty() ? store::Access::read : store::Access::write;
  auto check = [token = token_, keys = std::move(keys), filters](store::AgentTables& tables) {
    if (keys.empty()) {
      // Nothing is written, so the lock is only read. Pinning it would cost a sync for each page.
      require_token(tables.row().lock, token);
      return KeySet();
    }
    require_lock(tables, token);
    const std::vector<std::string> revived = tables.raise_marks(
        keys, filters ? LetterMark::to_replay : LetterMark::dead, LetterMark::revived);
    return KeySet(revived.begin(), revived.end());
  };
  calls_.with_store(
      context_.transaction(access, std::move(check)), [this, filters](const KeySet& revived) {
        if (filters)
          std::erase_if(page_, [&](const Job& job) { return !revived.contains(job.key); });
        start_posting();
      });
}

void Pass::start_posting() {
  for (DeadLetter& letter : crashes_.take_lethal(page_)) {
    letters_.push_back(std::move(letter));
    ++record_.posted;
  }
  step_ = page_.empty() ? Step::resting : Step::ready_to_post;
  if (page_.empty()) last_key_ = page_end_;
}

void Pass::post() {
  const std::size_t size = std::min(settings_.post_size, page_.size() - next_);
  const auto jobs = std::span(page_).subspan(next_, size);
  const bool to_page_end = !moves_cursor_ || next_ + size == page_.size();
  const std::string through = to_page_end ? page_end_ : jobs.back().key;
  const std::int64_t posted = record_.posted + std::ssize(jobs);
  step_ = Step::posting;
  producer_.post({{std::move_iterator(jobs.begin()), std::move_iterator(jobs.end())},
                  last_key_,
                  through,
                  posted,
                  record_.id},
                 [this, size, through, posted] {
                   last_key_ = through;
                   record_.to_refetch -= std::min(record_.to_refetch, posted - record_.posted);
                   record_.posted = posted;
                   next_ += size;
                   step_ = has_page() ? Step::ready_to_post : Step::resting;
                 });
}

void Pass::wait(const std::string& reason) {
  step_ = Step::resting;
  error_ = reason;
  retry_at_ = context_.now() + std::max(back_off(settings_, ++outages_), least_outage_pause);
}

void Pass::fail(const std::string& error, int most_tries) {
  step_ = Step::resting;
  error_ = error;
  record_.exhausted = ++record_.fetch_failures >= most_tries;
  retry_at_ = context_.now() + back_off(settings_, record_.fetch_failures);
}

}  // namespace covey::agents
