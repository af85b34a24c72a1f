#include "agents/source.h"

#include <future>
#include <thread>
#include <utility>

#include "agents/page_check.h"

namespace covey::agents {
namespace {

std::vector<Job> checked_page(std::vector<Job> page) {
  try {
    check_keys_distinct(page);
    check_keys_ordered(page);
  } catch (const ConfigError& error) {
    throw ConfigError(std::string("getJobs: ") + error.what());
  }
  return page;
}

}  // namespace

/// Its thread shares it, and needs nothing of the engine's, which it may outlive.
struct Source::Call {
  std::atomic<bool> stop = false;
  std::future<std::vector<Job>> page;
  std::thread thread;

  bool done(Duration patience = {}) const {
    return page.wait_for(patience) == std::future_status::ready;
  }
};

Source::Source(Context& context, std::shared_ptr<SqlAgent> sql)
    : context_(context), sql_(std::move(sql)) {}

Source::~Source() {
  if (!call_) return;
  abandon();
  call_->done(std::chrono::seconds(2)) ? call_->thread.join() : call_->thread.detach();
}

void Source::start(std::string last_key, bool first, bool replay) {
  auto call = std::make_shared<Call>();
  const AgentSettings& settings = context_.settings;
  std::packaged_task<std::vector<Job>()> task(
      [criteria = Criteria{settings.id, context_.node(), settings.parameters, &call->stop},
       get_jobs = settings.code.get_jobs, by_sql = !settings.get_jobs_sql.empty(), sql = sql_,
       last_key = std::move(last_key), limit = settings.buffer, first, replay] {
        if (sql && first) sql->check_execute();
        if (sql) sql->claims().require(criteria.id);
        if (replay) return std::vector<Job>();
        return by_sql ? sql->get_jobs(last_key, limit)
                      : checked_page(get_jobs(criteria, last_key, limit));
      });
  call->page = task.get_future();
  call->thread = std::thread([call, task = std::move(task), bell = context_.bell]() mutable {
    task();
    bell->ring();
  });
  call_ = std::move(call);
}

std::optional<std::vector<Job>> Source::collect() {
  if (!call_->done()) return {};
  const auto call = std::exchange(call_, nullptr);
  call->thread.join();
  return call->page.get();
}

void Source::abandon() {
  if (call_) call_->stop = true;
}

bool Source::stuck() {
  if (call_ && call_->done()) std::exchange(call_, nullptr)->thread.join();
  return call_ != nullptr;
}

}  // namespace covey::agents
