#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include "agents/executor.h"
#include "agents/trouble.h"

namespace covey::agents {

/// The threads that execute one agent's jobs on one node. They end when the context is leaving.
class Workers {
 public:
  Workers(Context& context, Ledger& ledger, Queue& queue, SqlAgent* sql)
      : context_(context), ledger_(ledger), queue_(queue), sql_(sql), trouble_(context) {}

  void start();
  /// While closed, as at first, they start no job. Thread-safe.
  void set_open(bool open);
  void join();

  std::int64_t done() const { return done_; }
  std::string trouble() const { return trouble_.text(); }

 private:
  void work();
  void run(Executor& executor, Lot lot);
  void require_claim();
  void rest(const std::exception& error);

  Context& context_;
  Ledger& ledger_;
  Queue& queue_;
  SqlAgent* const sql_;
  Trouble trouble_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<bool> open_ = false;
  std::atomic<std::int64_t> done_ = 0;
  std::vector<std::thread> threads_;
};

}  // namespace covey::agents
