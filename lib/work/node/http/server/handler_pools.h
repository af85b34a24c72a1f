#pragma once

#include <asio/thread_pool.hpp>
#include <atomic>
#include <functional>

#include "http/route.h"

namespace covey::http {

/// The threads that run handlers. Each kind of route has its own, so submitters who wait at a full
/// queue hold up neither probes nor the operator who would empty it, and a silent store holds up
/// nothing that can do without it.
class HandlerPools {
 public:
  /// The requests that may wait for the store take less than all of the server's `connections`
  /// together.
  explicit HandlerPools(std::size_t connections);

  /// Throws a `Refusal` if too many requests of the route's kind are under way. Call it from one
  /// thread only. The destructor waits for the tasks that have begun, and drops the others.
  void post(const Route& route, std::function<void()> task);

 private:
  struct Pool {
    Pool(std::size_t thread_count, std::size_t most_tasks)
        : most(most_tasks), threads(thread_count) {}

    const std::size_t most;
    std::atomic<std::size_t> tasks = 0;
    asio::thread_pool threads;
  };

  Pool& pool_for(const Route& route);

  Pool probes_;
  Pool storeless_reads_;
  Pool scrapes_;
  Pool reads_;
  Pool submissions_;
  Pool changes_;
  Pool steering_;
};

}  // namespace covey::http
