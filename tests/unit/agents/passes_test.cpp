#include <algorithm>
#include <set>
#include <stdexcept>

#include "fixture.h"
#include "runtime/command.h"

namespace covey::test {
namespace {

std::string either_queue() {
  std::string queue;
  SUBCASE("group") {
    queue = "group";
  }
  SUBCASE("store") {
    queue = "store";
  }
  return queue;
}

TEST_CASE("triggers during a pass make one more pass, which finds a key that committed late") {
  std::atomic<bool> committed = false;
  AgentNodes cluster(either_queue());
  cluster.agent.get_jobs = [&](const Criteria&, std::string_view last_key, std::size_t limit) {
    auto jobs = numbers(last_key, limit, 11);
    if (!committed) std::erase_if(jobs, [](const Job& job) { return job.key == "10"; });
    return jobs;
  };
  cluster.agent.execute_job = [&](const Criteria& criteria, const Job& job) {
    cluster.await_gate(criteria);
    cluster.note(job);
  };
  Agents& agents = cluster.start();
  agents.trigger("work");
  REQUIRE(eventually([&] { return agents.status("work").pending == 10; }));
  committed = true;
  agents.trigger("work");
  const std::int64_t last = agents.trigger("work");
  cluster.gate = true;
  CHECK(AgentNodes::finish(agents, last).passes == 2);
  CHECK(cluster.run_counts() == Counts{{1, 1}, {2, 10}});
}

TEST_CASE("the next page is fetched while one runs, and no more than that") {
  AgentNodes cluster(either_queue());
  cluster.keys["agent.work.numRecordsToBuffer"] = "10";
  cluster.agent.execute_job = [&](const Criteria& criteria, const Job& job) {
    cluster.await_gate(criteria);
    cluster.note(job);
  };
  Agents& agents = cluster.start();
  const std::int64_t ticket = agents.trigger("work");
  REQUIRE(eventually([&] {
    const AgentStatus status = agents.status("work");
    return status.pending == 20 && status.bottleneck == "executing";
  }));
  CHECK(cluster.fetches == 2);
  cluster.gate = true;
  CHECK(AgentNodes::finish(agents, ticket).done == 100);
  CHECK(cluster.run_counts() == Counts{{1, 100}});
}

TEST_CASE("a key that is still unfinished is not queued again") {
  AgentNodes cluster(either_queue());
  cluster.agent.get_jobs = [&](const Criteria&, std::string_view last_key, std::size_t) {
    if (last_key == "0") return std::vector<Job>{{"a"}, {"b"}};
    if (last_key == "b") return std::vector<Job>{{"a"}, {"b"}, {"c"}};
    cluster.gate = true;
    return std::vector<Job>{{"c"}};
  };
  cluster.agent.execute_job = [&](const Criteria& criteria, const Job& job) {
    cluster.await_gate(criteria);
    cluster.note(job);
  };
  CHECK(AgentNodes::pass(cluster.start()).error.empty());
  CHECK(cluster.run_counts() == Counts{{1, 3}});
}

TEST_CASE("a page with a repeated key, or out of order, ends its pass with an error") {
  AgentNodes cluster;
  std::vector<Job> page;
  SUBCASE("repeated") page = {{"a", "1"}, {"a", "2"}};
  SUBCASE("out of order") page = {{"order-3"}, {"order-6"}, {"order-1"}};
  cluster.agent.get_jobs = [&](const Criteria&, std::string_view, std::size_t) { return page; };
  const AgentStatus status = AgentNodes::pass(cluster.start());
  CHECK(status.error.starts_with("getJobs: "));
  CHECK(status.faulted == 1);
  CHECK(cluster.run_counts().empty());
}

TEST_CASE("a getJobs that ignores the last key ends its pass with an error") {
  AgentNodes cluster(either_queue());
  cluster.agent.get_jobs = [&](const Criteria&, std::string_view, std::size_t limit) {
    ++cluster.fetches;
    return numbers("0", limit, 5);
  };
  const AgentStatus status = AgentNodes::pass(cluster.start());
  CHECK(status.error.find("same records again") != std::string::npos);
  CHECK(status.faulted == 1);
  CHECK(cluster.fetches == 3);
  CHECK(cluster.run_counts() == Counts{{1, 5}});
}

TEST_CASE("a getJobs that throws is tried again, and then ends its pass with the error") {
  std::atomic<int> faults = 2;
  AgentNodes cluster;
  cluster.agent.get_jobs = [&](const Criteria&, std::string_view last_key, std::size_t limit) {
    if (faults-- > 0) throw std::runtime_error("no index");
    return numbers(last_key, limit, 5);
  };
  Agents& agents = cluster.start();
  AgentStatus status = AgentNodes::pass(agents);
  CHECK(status.done == 5);
  CHECK(status.error.empty());
  faults = 100;
  status = AgentNodes::pass(agents);
  CHECK(status.error == "getJobs: no index");
  CHECK(status.faulted == 2);
  CHECK(faults == 97);
}

TEST_CASE("a getJobs that hangs gives up the lock, and its late page is not posted") {
  std::atomic<bool> returned = false;
  AgentNodes cluster(either_queue());
  cluster.keys["agent.work.getJobs.timeout"] = "100ms";
  const Agent healthy = cluster.agent;
  cluster.agent.get_jobs = [&](const Criteria&, std::string_view, std::size_t) {
    eventually([&] { return cluster.gate.load(); });
    returned = true;
    return std::vector<Job>{{"late"}};
  };
  Agents& first = cluster.start("a");
  const std::int64_t ticket = first.trigger("work");
  REQUIRE(eventually([&] {
    const AgentStatus status = first.status("work");
    return status.holder.empty() && status.error.starts_with("getJobs has not returned on a");
  }));
  cluster.agent = healthy;
  cluster.keys.erase("agent.work.getJobs.timeout");
  CHECK(AgentNodes::finish(cluster.start("b"), ticket).holder == "b");
  cluster.gate = true;
  REQUIRE(eventually([&] { return returned.load(); }));
  cluster.nodes.clear();
  CHECK(cluster.run_counts() == Counts{{1, 100}});
}

TEST_CASE("a page that was fetched under a lock that has since changed hands is refused") {
  AgentNodes cluster(either_queue());
  store::Store shared({.url = cluster.keys["store.url"]});
  cluster.agent.get_jobs = [&](const Criteria&, std::string_view last_key, std::size_t limit) {
    if (++cluster.fetches > 1) return numbers(last_key, limit, 3);
    shared.revoke(shared.leases("agent/").at(0));
    return std::vector<Job>{{"stale"}};
  };
  CHECK(AgentNodes::pass(cluster.start()).done == 3);
  CHECK(cluster.run_counts() == Counts{{1, 3}});
  cluster.nodes.clear();
}

TEST_CASE("keys and data beyond their limits end the pass with the reason") {
  const std::vector<std::pair<Job, std::string>> cases{
      {{""}, "empty or null key"},
      {{std::string(1001, 'k')}, "up to 1000 bytes"},
      {{"\xff"}, "not UTF-8"},
      {{"k", std::string((1 << 20) + 1, 'd')}, "bytes of data for 'k'"}};
  AgentNodes cluster;
  cluster.agent.get_jobs = [&](const Criteria&, std::string_view, std::size_t) {
    return std::vector{cases.at(cluster.fetches++).first};
  };
  Agents& agents = cluster.start();
  for (const auto& [job, reason] : cases) {
    CHECK(AgentNodes::pass(agents).error.find(reason) != std::string::npos);
  }
}

TEST_CASE("jobs with the most data arrive whole") {
  AgentNodes cluster(either_queue());
  cluster.agent.get_jobs = [&](const Criteria&, std::string_view last_key, std::size_t limit) {
    auto jobs = numbers(last_key, limit, 6);
    for (Job& job : jobs) job.data.assign(1 << 20, job.key[0]);
    return jobs;
  };
  cluster.agent.execute_job = [&](const Criteria&, const Job& job) {
    if (job.data == std::string(1 << 20, job.key[0])) cluster.note(job);
  };
  AgentNodes::pass(cluster.start());
  CHECK(cluster.run_counts() == Counts{{1, 6}});
}

TEST_CASE("a batch handler's bad job fails alone, and one that recovers is no dead letter") {
  AgentNodes cluster(either_queue());
  cluster.keys["agent.work.threads"] = "3";
  cluster.agent.get_jobs_only_reads = true;
  cluster.agent.execute_jobs = [&](const Criteria&, std::span<const Job> jobs) {
    for (const Job& job : jobs) {
      if (job.key == "13" || (job.key == "50" && job.attempt < 3)) throw Error("bad " + job.key);
    }
    for (const Job& job : jobs) cluster.note(job);
  };
  Agents& agents = cluster.start();
  const AgentStatus status = AgentNodes::pass(agents);
  CHECK(status.done == 99);
  CHECK(status.failed == 1);
  CHECK(cluster.run_counts() == Counts{{1, 99}});
  const auto letters = agents.dead_letters("work", "", 10);
  REQUIRE(letters.size() == 1);
  CHECK(letters[0].error == "bad 13");
  CHECK(letters[0].node == "a");
  CHECK(agents.dead_letters("work", "13", 10).empty());

  CHECK(agents.replay("work", {"13", "13", "14"}) == 1);
  REQUIRE(eventually([&] {
    const AgentStatus now = agents.status("work");
    return now.passes == 2 && now.state == "idle";
  }));
  CHECK(agents.status("work").dead_letters == 1);
}

TEST_CASE("a get_jobs that may claim its records is not called for a replay") {
  AgentNodes cluster;
  cluster.records = 1;
  cluster.agent.execute_job = [](const Criteria&, const Job&) { throw Error("bad"); };
  Agents& agents = cluster.start();
  REQUIRE(AgentNodes::pass(agents).dead_letters == 1);
  CHECK_THROWS_WITH_AS(agents.replay("work", {}), doctest::Contains("get_jobs_only_reads"),
                       ConfigError);
}

TEST_CASE("a job that runs for many leases starts once") {
  AgentNodes cluster(either_queue());
  cluster.records = 1;
  cluster.keys["node.lease"] = "500ms";
  cluster.keys["agent.work.threads"] = "2";
  cluster.agent.execute_job = [&](const Criteria& criteria, const Job& job) {
    cluster.note(job);
    cluster.await_gate(criteria);
  };
  Agents& agents = cluster.start();
  const std::int64_t ticket = agents.trigger("work");
  REQUIRE(eventually([&] { return agents.status("work").executing > std::chrono::seconds(2); }));
  cluster.gate = true;
  AgentNodes::finish(agents, ticket);
  CHECK(cluster.run_counts() == Counts{{1, 1}});
}

TEST_CASE("a node that is stuck takes one job, and the other takes the rest") {
  AgentNodes cluster(either_queue());
  cluster.agent.execute_job = [&](const Criteria& criteria, const Job& job) {
    if (criteria.node == "a") cluster.await_gate(criteria);
    cluster.note(job);
  };
  Agents& slow = cluster.start("a");
  const std::int64_t ticket = slow.trigger("work");
  Agents& fast = cluster.start("b");
  REQUIRE(eventually([&] { return fast.status("work").done_here >= 99; }));
  cluster.gate = true;
  AgentNodes::finish(slow, ticket);
  CHECK(cluster.run_counts() == Counts{{1, 100}});
}

TEST_CASE("a pause outlasts a restart, and keeps the trigger for later") {
  AgentNodes cluster;
  Agents& before = cluster.start();
  before.set_paused("work", true);
  const std::int64_t ticket = before.trigger("work");
  cluster.nodes.clear();
  Agents& after = cluster.start();
  REQUIRE(eventually([&] { return after.status("work").holder == "a"; }));
  CHECK(after.status("work").state == "paused");
  CHECK(cluster.fetches == 0);
  after.set_paused("work", false);
  CHECK(AgentNodes::finish(after, ticket).done == 100);
}

TEST_CASE("a node that stops at once cancels its job, which runs on the next without a failure") {
  AgentNodes cluster(either_queue());
  cluster.keys["agent.work.maxAttempts"] = "1";
  cluster.agent.execute_job = [&](const Criteria& criteria, const Job& job) {
    if (criteria.node == "b") return cluster.note(job);
    cluster.records = 101;
    cluster.await_gate(criteria);
    throw Error("cancelled");
  };
  const std::int64_t ticket = cluster.start("a").trigger("work");
  REQUIRE(eventually([&] { return cluster.records == 101; }));
  cluster.nodes.clear();
  const AgentStatus status = AgentNodes::finish(cluster.start("b"), ticket);
  CHECK(status.failed == 0);
  CHECK(status.done >= 100);
  CHECK(cluster.run_counts() == Counts{{1, status.done}});
}

TEST_CASE("however often its node is stopped, a job is no dead letter, and a result is kept") {
  constexpr int stops = 6;
  std::atomic<int> starts = 0;
  AgentNodes cluster(either_queue());
  cluster.records = 1;
  cluster.agent.execute_job = [&](const Criteria& criteria, const Job& job) {
    const int start = ++starts;
    cluster.await_gate(criteria);
    if (start < stops) throw Error("cancelled");
    cluster.note(job);
  };
  cluster.keys["agent.work.threads"] = "0";
  Agents& agents = cluster.start("a");
  REQUIRE(eventually([&] { return agents.status("work").holder == "a"; }));
  const std::int64_t ticket = agents.trigger("work");
  cluster.keys.erase("agent.work.threads");
  for (int stop = 1; stop <= stops; ++stop) {
    cluster.start("b" + std::to_string(stop));
    REQUIRE(eventually([&] { return starts == stop; }));
    cluster.nodes.pop_back();
  }
  CHECK(AgentNodes::finish(agents, ticket).failed == 0);
  CHECK(cluster.run_counts() == Counts{{1, 1}});
}

TEST_CASE("a batch ends once its final failures have filled a message") {
  std::atomic<Agents*> agents = nullptr;
  std::atomic<std::size_t> recorded = 0;
  AgentNodes cluster("store");
  cluster.records = 406;
  // The jobs that succeed make the batches long. The store's queue records one before the next
  // runs.
  cluster.agent.execute_job = [&](const Criteria&, const Job& job) {
    const int number = std::stoi(job.key);
    if (number == cluster.records) {
      recorded = agents.load()->dead_letters("work", "", 1).size();
    } else if (number > 400) {
      throw runtime::FinalFailure("refused", std::string(std::size_t{1} << 20, 'x'));
    }
  };
  agents = &cluster.start();
  CHECK(AgentNodes::pass(*agents).failed == 5);
  CHECK(recorded == 1);
}

TEST_CASE("however often the lock holder is stopped, its job is no dead letter") {
  constexpr int stops = 7;
  std::atomic<int> starts = 0;
  AgentNodes cluster(either_queue());
  cluster.records = 1;
  cluster.agent.execute_job = [&](const Criteria& criteria, const Job& job) {
    if (++starts > stops) return cluster.note(job);
    cluster.await_gate(criteria);
    throw Error("cancelled");
  };
  const std::int64_t ticket = cluster.start().trigger("work");
  for (int stop = 1; stop <= stops; ++stop) {
    REQUIRE(eventually([&] { return starts == stop; }));
    cluster.nodes.clear();
    cluster.start();
  }
  CHECK(AgentNodes::finish(cluster.nodes.back()->agents(), ticket).failed == 0);
  CHECK(cluster.run_counts() == Counts{{1, 1}});
}

}  // namespace
}  // namespace covey::test
