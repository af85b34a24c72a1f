#include "agents/queues/window.h"

#include <doctest/doctest.h>

#include <random>
#include <set>

namespace covey::agents {
namespace {

/// A lock holder whose workers, at random, finish, fail, give back and lose their lots.
struct RandomPass {
  explicit RandomPass(unsigned seed) : random(seed) {}

  std::size_t below(std::size_t bound) { return random() % bound; }

  void post() {
    std::vector<Job> jobs(1 + below(9));
    const std::string after = std::to_string(posted);
    for (Job& job : jobs) open.insert(std::stoi(job.key = std::to_string(++posted)));
    window.add({jobs, after, jobs.back().key});
  }

  void settle(const Lot& lot) {
    Outcome outcome{below(lot.jobs.size() + 1)};
    for (std::size_t i = 0; i < outcome.handled; ++i) {
      if (below(3) == 0) {
        outcome.failures.push_back({i, "bad"});
      } else {
        REQUIRE(open.erase(std::stoi(lot.jobs[i].key)) == 1);
      }
    }
    window.settle(lot.id, outcome, "a", now);
    window.settle(lot.id, outcome, "a", now);  // A repeated report changes nothing.
  }

  void step() {
    if (posted < 200 && below(4) == 0) post();
    if (auto lot = window.hand_out(1 + below(5), "a")) out.push_back(std::move(*lot));
    if (!out.empty() && below(3) != 0) {
      std::swap(out[below(out.size())], out.back());
      const auto last = [&](std::uint64_t id, const std::string&) { return id == out.back().id; };
      below(4) == 0 ? window.lose(last) : settle(out.back());
      out.pop_back();
    }
    const Backlog backlog = window.tend(now += std::chrono::milliseconds(300));
    for (const DeadLetter& dead : backlog.dead) REQUIRE(open.erase(std::stoi(dead.job.key)) == 1);
    REQUIRE(backlog.pending == std::ssize(open));
    REQUIRE(window.unfinished().size() == open.size());
    REQUIRE(backlog.refetch_after.has_value() == !open.empty());
    if (!open.empty()) REQUIRE(std::stoi(*backlog.refetch_after) < *open.begin());
  }

  std::mt19937 random;
  AgentSettings settings{.buffer = 10};
  Window window{settings, 1};
  TimePoint now;
  int posted = 0;
  std::set<int> open;
  std::vector<Lot> out;
};

TEST_CASE("every job ends once, and a new holder would fetch all that are unfinished") {
  for (unsigned seed = 0; seed < 10; ++seed) {
    CAPTURE(seed);
    RandomPass pass(seed);
    while (pass.posted < 200 || !pass.open.empty()) pass.step();
    CHECK(pass.window.empty());
  }
}

TEST_CASE("the delay before a retry doubles up to a minute") {
  const AgentSettings settings;
  CHECK(back_off(settings, 1) == std::chrono::seconds(1));
  CHECK(back_off(settings, 3) == std::chrono::seconds(4));
  CHECK(back_off(settings, 1000) == std::chrono::minutes(1));
}

TEST_CASE("results that contradict themselves, and bytes that are no message, are dropped") {
  CHECK(decode(encode("a", Results{1, {{7, {2, {{1, "bad"}}}}}})));
  CHECK_FALSE(decode(encode("a", Results{1, {{7, {2, {{2, "bad"}}}}}})));
  CHECK_FALSE(decode(encode("a", Results{1, {{7, {2, {{1, "bad"}, {1, "again"}}}}}})));
  CHECK_FALSE(decode(encode("a", Lot{})));
  CHECK_FALSE(decode("hello"));
}

}  // namespace
}  // namespace covey::agents
