#include "agents/pass.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "config/text.h"
#include "store/text.h"

namespace covey::agents {
namespace {

constexpr int fetch_tries = 3;
/// With the default delay, a database may be away for about a quarter of an hour.
constexpr int fetch_tries_while_unreachable = 20;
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

Pass::Pass(Parts parts, std::int64_t token, Progress& progress, std::vector<Job> leftovers)
    : parts_(parts),
      settings_(parts.context.settings),
      token_(token),
      progress_(progress),
      last_key_(progress.cursor),
      error_(progress.fetch_failures > 0 ? progress.error : ""),
      page_(std::move(leftovers)),
      page_end_(last_key_) {
  for (Job& job : page_) job.attempt = 1;
}

Pass::Step Pass::step(const Backlog& backlog) {
  if (fetch_deadline_) return collect();
  if (posting()) {
    post();
    return Step::acted;
  }
  if (progress_.exhausted) return backlog.pending == 0 ? Step::ended : Step::waiting;
  const auto buffer = static_cast<std::int64_t>(settings_.buffer);
  const bool room = stalled_ ? backlog.pending == 0
                             : backlog.pending - backlog.delayed <= buffer &&
                                   backlog.pending <= buffer * max_pending_pages;
  if (!room || Clock::now() < retry_at_) return Step::waiting;
  fetch();
  return Step::acted;
}

void Pass::account(Duration elapsed) {
  const bool fetching = fetch_deadline_ || (progress_.fetch_failures > 0 && !progress_.exhausted);
  (fetching ? progress_.fetching : posting() ? progress_.posting : progress_.executing) += elapsed;
}

void Pass::fetch() {
  unfinished_ = parts_.queue.unfinished();
  const TimePoint deadline = Clock::now() + settings_.get_jobs_timeout;
  parts_.source.start(last_key_, first_, progress_.phase == Phase::replaying);
  fetch_deadline_ = deadline;
}

Pass::Step Pass::collect() {
  try {
    if (auto page = parts_.source.collect()) {
      fetch_deadline_.reset();
      if (progress_.phase == Phase::replaying)
        page = parts_.ledger.to_replay(last_key_, settings_.buffer);
      accept(std::move(*page));
      return Step::acted;
    }
    return overdue() ? time_out() : Step::waiting;
  } catch (const ConfigError& error) {
    fail(error.what(), 1);
  } catch (const store::Unreachable& error) {
    // The database ends a query at the same deadline, which is no outage.
    if (overdue()) return time_out();
    fail(fmt::format("getJobs: {}", error.what()), fetch_tries_while_unreachable);
  } catch (const std::exception& error) {
    fail(fmt::format("getJobs: {}", error.what()), fetch_tries);
  } catch (...) {
    fail("getJobs threw something that is no std::exception", fetch_tries);
  }
  return Step::acted;
}

Pass::Step Pass::time_out() {
  parts_.source.abandon();
  fail(fmt::format("getJobs has not returned on {} after agent.{}.getJobs.timeout",
                   parts_.context.node(), settings_.id),
       fetch_tries);
  return Step::hung;
}

void Pass::accept(std::vector<Job> page) {
  std::ranges::for_each(page, check_job);
  progress_.last_fetch = WallClock::now();
  progress_.fetch_failures = 0;
  error_.clear();
  // A query with >= gives the last key again, which is new only if it is the first key.
  if (!std::exchange(first_, false) || last_key_ != settings_.first_key) {
    if (page.size() == 1 && page[0].key == last_key_) page.clear();
    unfinished_.insert(last_key_);
  }
  progress_.exhausted = page.empty();
  if (progress_.exhausted) return;
  if (page_ends_.size() == max_page_ends) page_ends_.clear();
  if (!page_ends_.insert(page.back().key).second) {
    // A query that relies on its jobs to change the rows deserves one more try once they have.
    if (!std::exchange(stalled_, true)) return;
    return fail("getJobs gives the same records again: it must go on from the last key", 1);
  }
  stalled_ = false;
  page_end_ = page.back().key;
  std::erase_if(page, [&](const Job& job) { return !unfinished_.insert(job.key).second; });
  for (Job& job : page) job.attempt = 1;
  page_ = std::move(page);
  next_ = 0;
  admitted_ = leftovers_ = false;
  if (page_.empty()) last_key_ = page_end_;
}

void Pass::post() {
  if (!admitted_) {
    // The query may have taken so long that the lock is another's.
    if (parts_.ledger.load().token != token_) throw store::Fenced("the lock has been lost");
    if (progress_.dead_letters > 0) parts_.ledger.revive(page_);
    admitted_ = true;
  }
  const std::size_t size = std::min(settings_.post_size, page_.size() - next_);
  const auto jobs = std::span(page_).subspan(next_, size);
  const bool to_page_end = leftovers_ || next_ + size == page_.size();
  const Post post{jobs, last_key_, to_page_end ? page_end_ : jobs.back().key,
                  progress_.posted + std::ssize(jobs)};
  parts_.queue.post(post);
  last_key_ = post.through;
  progress_.posted = post.posted;
  next_ += size;
}

void Pass::fail(const std::string& error, int most_tries) {
  fetch_deadline_.reset();
  error_ = error;
  progress_.exhausted = ++progress_.fetch_failures >= most_tries;
  retry_at_ = Clock::now() + back_off(settings_, progress_.fetch_failures);
}

}  // namespace covey::agents
