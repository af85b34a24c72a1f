#include "agents/sql/connection_limit.h"

#include <doctest/doctest.h>

#include <atomic>
#include <thread>
#include <vector>

namespace covey::agents {
namespace {

TEST_CASE("no more callers than the limit have a turn at once") {
  ConnectionLimit limit(1, std::chrono::hours(1));
  limit.raise(1);
  std::atomic<int> inside = 0;
  std::atomic<bool> exceeded = false;
  std::vector<std::thread> threads(8);
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      for (int round = 0; round < 200; ++round) {
        const ConnectionLimit::Turn turn(limit);
        if (++inside > 2) exceeded = true;
        std::this_thread::yield();
        --inside;
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK_FALSE(exceeded);
}

TEST_CASE("turns that do not end hold nobody up for ever") {
  ConnectionLimit limit(1, std::chrono::milliseconds(1));
  const ConnectionLimit::Turn slow(limit);
  CHECK_NOTHROW(ConnectionLimit::Turn{limit});
}

}  // namespace
}  // namespace covey::agents
