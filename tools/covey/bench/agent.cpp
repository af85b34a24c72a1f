#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <future>
#include <nlohmann/json.hpp>

#include "bench/idle_handler.h"
#include "bench/nodes.h"
#include "bench/numbers.h"
#include "command.h"
#include "store/sql/database.h"

namespace covey::tool {
namespace {

namespace sql = store::sql;
using SettingsMap = std::map<std::string, std::string>;

constexpr int agent_nodes = 3;
constexpr int baseline_clients = 8;
constexpr const char* bench_rows_query =
    "SELECT id FROM covey_bench_rows WHERE id > :last_key ORDER BY id LIMIT :limit";
constexpr const char* bench_row_update =
    "UPDATE covey_bench_rows SET runs = runs + 1 WHERE id = :key";

/// Three nodes with one agent. Unless `keys` give it SQL, its jobs are numbers and do nothing.
class AgentCluster {
 public:
  AgentCluster(const std::string& store, const SettingsMap& keys, std::int64_t jobs) {
    const std::string run = store::random_identity().substr(0, 8);
    id_ = "bench-" + run;
    for (int number = 1; number <= agent_nodes; ++number) {
      NodeOptions options = bench_node_options(store, run, number);
      for (const auto& [key, value] : keys) {
        options.settings[key.starts_with("yfs.") ? key : fmt::format("agent.{}.{}", id_, key)] =
            value;
      }
      options.settings[fmt::format("agent.{}.firstKey", id_)] = "0";
      options.settings[fmt::format("agent.{}.triggerOnStart", id_)] = "false";
      options.extensions.agents[id_] = counting_agent(jobs);
      nodes_.push_back(std::make_unique<Node>(std::move(options)));
      nodes_.back()->start();
    }
    await_active_nodes(*nodes_.front(), agent_nodes);
  }

  /// Returns the jobs done per second, from the trigger to the end of the pass or until the time is
  /// up.
  double rate(Duration limit = std::chrono::hours(1)) {
    const TimePoint began = Clock::now();
    const std::int64_t before = done();
    const std::int64_t ticket = nodes_.front()->agents().trigger(id_);
    await_condition([&] {
      const AgentStatus now = status();
      const bool late = Clock::now() > began + std::min<Duration>(limit, std::chrono::seconds(20));
      if (now.failed > 0) throw Error("some of the benchmark's jobs failed");
      if (now.faulted >= ticket || (late && !now.error.empty() && done() == before)) {
        throw Error(now.error);
      }
      return now.served >= ticket || Clock::now() > began + limit;
    });
    return static_cast<double>(done() - before) / in_seconds(Clock::now() - began);
  }

  AgentStatus status() const { return nodes_.front()->agents().status(id_); }

 private:
  static Agent counting_agent(std::int64_t count) {
    const auto next = [count](const Criteria&, std::string_view last_key, std::size_t limit) {
      std::vector<Job> jobs;
      jobs.reserve(limit);
      for (auto n = std::stoll(std::string(last_key)) + 1; n <= count && jobs.size() < limit; ++n) {
        jobs.push_back({std::to_string(n)});
      }
      return jobs;
    };
    return {next, [](const Criteria&, const Job&) {}};
  }

  std::int64_t done() const {
    std::int64_t sum = 0;
    for (const auto& node : nodes_) sum += node->agents().status(id_).done_here;
    return sum;
  }

  std::string id_;
  std::vector<std::unique_ptr<Node>> nodes_;
};

/// Creates and fills the table covey_bench_rows, which exists for as long as this object does.
class JobRowsTable {
 public:
  JobRowsTable(const std::string& url, std::int64_t count)
      : database_({.url = url, .foreign = true}) {
    database_.read([&](sql::Connection& db) {
      db.script(fmt::format(
          "DROP TABLE IF EXISTS covey_bench_rows;"
          "CREATE TABLE covey_bench_rows(id integer PRIMARY KEY, runs integer DEFAULT 0);"
          "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {})"
          " INSERT INTO covey_bench_rows(id) SELECT i FROM n; ANALYZE covey_bench_rows",
          count));
    });
  }
  ~JobRowsTable() {
    try {
      database_.read([](sql::Connection& db) { db.script("DROP TABLE covey_bench_rows"); });
    } catch (const Error& error) {
      fmt::print(stderr, "covey_bench_rows is left behind: {}\n", error.what());
    }
  }
  JobRowsTable(const JobRowsTable&) = delete;
  JobRowsTable& operator=(const JobRowsTable&) = delete;

  void check_each_ran_once() {
    database_.read([](sql::Connection& db) {
      if (db.integer("SELECT count(*) FROM covey_bench_rows WHERE runs <> 1") == 0) return;
      throw Error("a row was not updated exactly once");
    });
  }

  /// Returns the jobs per second of a plain `SKIP LOCKED` queue in PostgreSQL, for comparison. Its
  /// table is filled beforehand, and each job costs one statement.
  double skip_locked_rate() {
    const auto client = [&] {
      std::int64_t taken = 0;
      database_.read([&](sql::Connection& db) {
        while (
            db.integer("DELETE FROM covey_bench_rows WHERE id = (SELECT id FROM covey_bench_rows"
                       " ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED) RETURNING id")) {
          ++taken;
        }
      });
      return taken;
    };
    const TimePoint began = Clock::now();
    std::array<std::future<std::int64_t>, baseline_clients> clients;
    for (auto& each : clients) each = std::async(std::launch::async, client);
    std::int64_t jobs = 0;
    for (auto& each : clients) jobs += each.get();
    return static_cast<double>(jobs) / in_seconds(Clock::now() - began);
  }

 private:
  sql::Database database_;
};

double peak_megabytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_maxrss) / 1024;
}

class AgentBenchmark : public Command {
 public:
  std::vector<Option> options() override {
    return {{"--store", &store_,
             "A scratch store, in which the table covey_bench_rows is made and dropped; by default "
             "a temporary SQLite file in the working directory"},
            {"--jobs", &jobs_, "On the group queue; the other figures take a part of this"},
            {"--study", &study_, "Instead, change one tuning factor at a time"},
            {"--broker", &broker_,
             "An amqp:// URL for the study, which otherwise uses store and group"},
            {"--handler", &handler_, "Instead, compare an HTTP handler with a command"},
            {"--odbc", &odbc_,
             "Instead, compare this connection string, which must lead to --store, with that URL"},
            {"--seconds", &seconds_, "For each line of the study, and each round of --handler"},
            {"--json", &json_, "Print JSON"}};
  }

  int run() override {
    check_bench_range("--jobs", static_cast<double>(jobs_), 1000, 1e9);
    check_bench_range("--seconds", seconds_, 0.01, 600);
    if (!broker_.empty() && !study_) throw ConfigError("--broker is for --study");
    if (int{study_} + int{handler_} + int{!odbc_.empty()} > 1)
      throw ConfigError("give only one of --study, --handler and --odbc");
    if (!odbc_.empty() && store_.empty()) throw ConfigError("--odbc needs --store");
    if (store_ == "memory") throw ConfigError("--store needs SQLite or PostgreSQL");
    ScratchStores folder;
    if (store_.empty()) store_ = folder.new_store();
    store::Store({.url = store_}).identity();  // Refuses a bad URL, and makes the file.
    if (handler_) {
      compare_handler();
    } else if (!odbc_.empty()) {
      compare_odbc();
    } else {
      study_ ? study() : measure();
    }
    if (json_) fmt::print("{}\n", figures_.dump());
    return 0;
  }

 private:
  void measure() {
    AgentCluster(store_, {}, jobs_ / 10).rate();
    report("tenth_megabytes", "MB at the peak, after a tenth of the jobs", peak_megabytes());
    report("group_per_second", "no-op jobs a second, group queue",
           AgentCluster(store_, {}, jobs_).rate());
    report("all_megabytes", "MB at the peak, after all of them", peak_megabytes());
    const double queued = AgentCluster(store_, {{"queue", "store"}}, jobs_ / 10).rate();
    report("store_per_second", "no-op jobs a second, store queue", queued);
    if (!store_.starts_with("sqlite:")) {
      const double baseline = JobRowsTable(store_, jobs_ / 500).skip_locked_rate();
      report("skip_locked_per_second", "jobs a second by SKIP LOCKED, one to a transaction",
             baseline);
      report("store_ratio", "times that, the store queue", queued / baseline);
    }
    JobRowsTable rows(store_, jobs_ / 50);
    const SettingsMap keys{{"queue", "store"},
                           {"getJobs.sql", bench_rows_query},
                           {"executeJob.sql", bench_row_update}};
    const double updates = AgentCluster(store_, keys, 0).rate();
    rows.check_each_ran_once();
    report("updates_per_second", "row updates a second, each exactly once", updates);
  }

  void compare_handler() {
    const IdleHandler handler;
    const auto rate = [&](const SettingsMap& keys) {
      return AgentCluster(store_, keys, jobs_).rate(from_seconds(seconds_));
    };
    compare({"command", "jobs a second by the command true",
             [&] { return rate({{"executeJob.command", "true"}}); }},
            {"handler", "jobs a second by an HTTP handler that does nothing",
             [&] { return rate({{"executeJob.url", handler.url()}}); }});
  }

  void compare_odbc() {
    const auto rate = [&](const std::string& database) {
      JobRowsTable rows(store_, jobs_ / 50);
      const SettingsMap keys{{"queue", "group"},
                             {"database", database},
                             {"getJobs.sql", bench_rows_query},
                             {"executeJob.sql", bench_row_update}};
      const double updates = AgentCluster(store_, keys, 0).rate();
      rows.check_each_ran_once();
      return updates;
    };
    const std::string url = odbc_.starts_with("odbc:") ? odbc_ : "odbc:" + odbc_;
    compare(
        {"native", "row updates a second by Covey's own connection", [&] { return rate(store_); }},
        {"odbc", "row updates a second through ODBC", [&] { return rate(url); }});
  }

  struct Contender {
    std::string name;
    std::string meaning;
    std::function<double()> rate;
  };

  /// Runs the two in turn, and reports the round that has the median ratio.
  void compare(const Contender& base, const Contender& other) {
    std::array<std::array<double, 2>, 3> rounds{};
    for (auto& round : rounds) round = {base.rate(), other.rate()};
    if (std::ranges::any_of(rounds, [](const auto& round) { return round[0] == 0; }))
      throw Error("no job has ended in time; raise --seconds");
    std::ranges::sort(rounds, {}, [](const auto& round) { return round[1] / round[0]; });
    const auto [base_rate, other_rate] = rounds[1];
    report(base.name + "_per_second", base.meaning, base_rate);
    report(other.name + "_per_second", other.meaning, other_rate);
    report(other.name + "_ratio", "times as many", other_rate / base_rate, 2);
  }

  /// Measures the tuning steps of docs/tuning-agents.md. It starts from the settings that Sterling
  /// ships with, and each measurement keeps the changes of those before it.
  void study() {
    const JobRowsTable rows(store_, jobs_ / 10);
    const bool broker = !broker_.empty();
    SettingsMap keys{{"queue", broker ? broker_ : "store"},
                     {"getJobs.sql", bench_rows_query},
                     {"yfs.jms.session.disable.pooling", "Y"},
                     {"yfs.agent.bulk.sender.enabled", "N"}};
    const auto line = [&](const std::string& name, const std::string& meaning, SettingsMap change) {
      change.merge(keys);
      keys = change;
      AgentCluster bench(store_, keys, 0);
      const double rate = bench.rate(from_seconds(seconds_));
      report(name, fmt::format("jobs a second, {:<28} {}", meaning, bench.status().bottleneck),
             rate);
    };
    line("untuned", "persistent, untuned", {});
    line("pooled", "pooled sessions", {{"yfs.jms.session.disable.pooling", "N"}});
    line("bulk", "bulk sending", {{"yfs.agent.bulk.sender.enabled", "Y"}});
    line("not_persistent", "not persistent",
         broker ? SettingsMap{{"persistent", "false"}} : SettingsMap{{"queue", "group"}});
    for (const std::string size : {"1000", "10000", "25000"}) {
      line("buffer_" + size, "buffer of " + size, {{"numRecordsToBuffer", size}});
    }
  }

  void report(const std::string& key, const std::string& meaning, double value, int decimals = 0) {
    figures_[key] = value;
    if (!json_) fmt::print("{:>10.{}f}  {}\n", value, decimals, meaning);
    std::fflush(stdout);
  }

  std::string store_;
  std::string broker_;
  std::string odbc_;
  std::int64_t jobs_ = 10'000'000;
  double seconds_ = 8;
  bool study_ = false;
  bool handler_ = false;
  bool json_ = false;
  nlohmann::ordered_json figures_;
};

const Registered<AgentBenchmark> bench_agent("bench agent",
                                             "Measure an agent's rate and memory on three nodes");

}  // namespace
}  // namespace covey::tool
