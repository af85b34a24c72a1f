#include "agents/tables.h"

#include <algorithm>
#include <iterator>
#include <random>

#include "store/tables.h"

namespace covey::agents {
namespace {

// A row of covey_agent_jobs is a lot of up to `batchSize` jobs, so that queueing costs the database
// little beside the jobs' own work. `owner` is empty until a worker claims it.
constexpr const char* agent_tables_1 = R"(
CREATE TABLE covey_agents(
  agent {text} PRIMARY KEY, triggers bigint NOT NULL, replays bigint NOT NULL,
  paused bigint NOT NULL, pass bigint NOT NULL, posted bigint NOT NULL, last_key {blob},
  progress {blob});
CREATE TABLE covey_agent_jobs(
  id {id}, agent {text}, place bigint NOT NULL, size bigint NOT NULL, losses bigint NOT NULL,
  delay_ms bigint NOT NULL, owner {text}, jobs {blob});
CREATE INDEX covey_agent_queue ON covey_agent_jobs(agent, place);
CREATE TABLE covey_agent_letters(
  agent {text}, key {text}, mark bigint NOT NULL, pass bigint NOT NULL, attempts bigint NOT NULL,
  failed bigint NOT NULL, node {text}, error {blob}, data {blob}, PRIMARY KEY (agent, key));
)";

}  // namespace

Tables::Tables(store::Store& shared, const store::Options& options, const std::string& node)
    : store(shared),
      connection{options.url, options.timeout},
      database(connection),
      holder(node + "#" + store::random_identity()) {
  database.install({"agents", {agent_tables_1}});
}

void Tables::write(const sql::Database::Work& work) {
  database.write([&](sql::Connection& db) {
    store.check_not_restored(db);
    work(db);
  });
}

std::vector<Job> queued_jobs(Tables& tables, const std::string& agent) {
  std::vector<Job> jobs;
  tables.database.read([&](sql::Connection& db) {
    db.run("SELECT jobs FROM covey_agent_jobs WHERE agent = $1 ORDER BY place", {agent},
           [&](const sql::Row& row) {
             std::ranges::move(decode_jobs(row.bytes(0)), std::back_inserter(jobs));
           });
  });
  return jobs;
}

std::string node_of(std::string_view holder) {
  return std::string(holder.substr(0, holder.rfind('#')));
}

std::int64_t random_id() {
  thread_local std::mt19937_64 generator = [] {
    std::random_device device;
    std::seed_seq seed{device(), device(), device(), device()};
    return std::mt19937_64(seed);
  }();
  return std::uniform_int_distribution<std::int64_t>(1)(generator);
}

void pin_lock(sql::Connection& db, const std::string& agent, std::int64_t token) {
  const store::Lease lease = store::tables::pin_lease(db, lock_name(agent));
  if (lease.holder.empty() || lease.token != token) throw store::Fenced("the lock has been lost");
}

void write_letters(sql::Connection& db, const std::string& agent,
                   std::span<const DeadLetter> dead) {
  for (const DeadLetter& letter : dead) {
    db.run(R"(INSERT INTO covey_agent_letters
              VALUES ($1, $2, 0, (SELECT pass FROM covey_agents WHERE agent = $1), $3, $4, $5, $6, $7)
              ON CONFLICT (agent, key) DO UPDATE SET mark = 0, pass = excluded.pass, attempts = $3,
                failed = $4, node = $5, error = $6, data = $7)",
           {agent, letter.job.key, std::int64_t{letter.job.attempt}, to_milliseconds(letter.time),
            letter.node, sql::Blob{letter.error}, sql::Blob{letter.job.data}});
  }
}

}  // namespace covey::agents
