#include "agents/queues/pending_jobs.h"

#include <doctest/doctest.h>

#include <random>
#include <set>

namespace covey::agents {
namespace {

/// A lock holder whose workers, at random, finish, fail, give back and lose their batches.
struct RandomPass {
  explicit RandomPass(unsigned seed) : random(seed) {}

  std::size_t below(std::size_t bound) { return random() % bound; }

  void post() {
    std::vector<Job> jobs(1 + below(9));
    const std::string after = std::to_string(posted);
    for (Job& job : jobs) open.insert(std::stoi(job.key = std::to_string(++posted)));
    pending.add({jobs, after, jobs.back().key});
  }

  void settle(const JobBatch& batch) {
    BatchResult result{below(batch.jobs.size() + 1)};
    for (std::size_t i = 0; i < result.handled; ++i) {
      if (below(3) == 0) {
        result.failures.push_back({i, "bad"});
      } else {
        REQUIRE(open.erase(std::stoi(batch.jobs[i].key)) == 1);
      }
    }
    pending.settle(batch.id, result, "a", now);
    pending.settle(batch.id, result, "a", now);  // A repeated report changes nothing.
  }

  void step() {
    if (posted < 200 && below(4) == 0) post();
    if (auto batch = pending.hand_out(1 + below(5), "a")) out.push_back(std::move(*batch));
    if (!out.empty() && below(3) != 0) {
      std::swap(out[below(out.size())], out.back());
      const auto last = [&](std::uint64_t id, const std::string&) { return id == out.back().id; };
      below(4) == 0 ? pending.lose(last) : settle(out.back());
      out.pop_back();
    }
    const QueueReport report = pending.advance(now += std::chrono::milliseconds(300));
    for (const DeadLetter& dead : report.dead) REQUIRE(open.erase(std::stoi(dead.job.key)) == 1);
    REQUIRE(report.pending == std::ssize(open));
    REQUIRE(pending.unfinished().size() == open.size());
    REQUIRE(report.refetch_after.has_value() == !open.empty());
    if (!open.empty()) REQUIRE(std::stoi(*report.refetch_after) < *open.begin());
  }

  std::mt19937 random;
  AgentSettings settings{.buffer = 10};
  PendingJobs pending{settings, 1, [] { return SystemTime(); }};
  TimePoint now;
  int posted = 0;
  std::set<int> open;
  std::vector<JobBatch> out;
};

TEST_CASE("every job ends once, and a new holder would fetch all that are unfinished") {
  for (unsigned seed = 0; seed < 10; ++seed) {
    CAPTURE(seed);
    RandomPass pass(seed);
    while (pass.posted < 200 || !pass.open.empty()) pass.step();
    CHECK(pass.pending.empty());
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
  CHECK_FALSE(decode(encode("a", JobBatch{})));
  CHECK_FALSE(decode("hello"));
}

}  // namespace
}  // namespace covey::agents
