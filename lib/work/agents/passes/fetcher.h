#pragma once

#include <atomic>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "agents/context.h"

namespace covey::agents {

/// Throws `ConfigError` if getJobs may claim the records that it returns. A replay runs only some
/// of them, so the others would be lost.
void check_replay(const AgentSettings& settings, const SqlAgent* sql);

/// Calls an agent's getJobs on a worker thread. A call that hangs can be abandoned.
class Fetcher {
 public:
  struct Request {
    std::string last_key;
    bool first = false;    ///< If set, `executeJob.sql` is checked too.
    bool replay = false;   ///< If set, most of the page will not be run.
    std::string database;  ///< The pass's `PassRecord::database`.
  };
  struct Page {
    std::vector<Job> jobs;
    std::string database;  ///< The identity of the agent's database, if it has one.
  };

  explicit Fetcher(Context& context) : context_(context) {}
  ~Fetcher() { abandon(); }
  Fetcher(const Fetcher&) = delete;
  Fetcher& operator=(const Fetcher&) = delete;

  /// Call this only while `busy` is false.
  void start(Request request);
  /// Returns the page once it has arrived. Throws what getJobs threw.
  std::optional<Page> collect();
  /// Cancels the call, if there is one, and drops its page.
  void abandon();
  /// Whether a call has yet to return, even one that was abandoned.
  bool busy() const { return !calls_.idle(); }

 private:
  struct Fetched {
    Page page;
    std::exception_ptr failure;
  };

  Context& context_;
  runtime::Calls calls_ = context_.calls();
  std::shared_ptr<std::atomic<bool>> stop_ = std::make_shared<std::atomic<bool>>();
  std::optional<Fetched> fetched_;
};

}  // namespace covey::agents
