#include "store/sql/agent_tables.h"

#include <fmt/core.h>

#include "store/sql/tables.h"

namespace covey::store {
namespace {

// A row of covey_agent_jobs holds up to `batchSize` jobs, so that queueing costs the database
// little beside the jobs' own work.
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

constexpr const char* job_columns = "id, place, size, losses, delay_ms, owner";

std::int64_t mark_number(LetterMark mark) {
  return static_cast<std::int64_t>(mark);
}

class SqlAgentTables final : public AgentTables {
 public:
  SqlAgentTables(sql::Connection& db, const std::string& agent) : db_(db), agent_(agent) {}

  AgentRow row() override {
    AgentRow found;
    db_.run(R"(SELECT triggers, replays, paused, pass, posted, last_key, progress, holder, token
               FROM covey_agents LEFT JOIN covey_leases ON name = $2 WHERE agent = $1)",
            {agent_, agent_lock(agent_)}, [&](const sql::Row& row) {
              found = {row.integer(0),      row.integer(1),
                       row.integer(2) != 0, row.integer(3),
                       row.integer(4),      row.string(5),
                       row.string(6),       {agent_lock(agent_), row.string(7), row.integer(8)}};
            });
    return found;
  }

  Lease pin_lock() override { return tables::pin_lease(db_, agent_lock(agent_)); }

  void add_requests(std::int64_t triggers, std::int64_t replays) override {
    db_.run(
        "UPDATE covey_agents SET triggers = triggers + $2, replays = replays + $3 WHERE agent = $1",
        {agent_, triggers, replays});
  }

  void set_paused(bool paused) override {
    db_.run("UPDATE covey_agents SET paused = $2 WHERE agent = $1",
            {agent_, std::int64_t{paused ? 1 : 0}});
  }

  void save(const AgentRow& row) override {
    db_.run(R"(UPDATE covey_agents SET pass = $2, progress = $3,
                 last_key = CASE WHEN posted > $4 THEN last_key ELSE $5 END,
                 posted = CASE WHEN posted > $4 THEN posted ELSE $4 END
               WHERE agent = $1)",
            {agent_, row.pass, sql::Blob{row.record}, row.posted, sql::Blob{row.last_key}});
  }

  bool raise_posted(std::int64_t posted, const std::string& last_key) override {
    return db_
        .integer(R"(UPDATE covey_agents SET posted = $2, last_key = $3
                          WHERE agent = $1 AND posted < $2 RETURNING posted)",
                 {agent_, posted, sql::Blob{last_key}})
        .has_value();
  }

  void insert_jobs(const JobRow& row) override {
    db_.run("INSERT INTO covey_agent_jobs VALUES ($1, $2, $3, $4, $5, $6, $7, $8)",
            {row.id, agent_, row.place, row.size, row.losses, row.delay_ms, row.owner,
             sql::Blob{row.jobs}});
  }

  std::optional<JobRow> remove_jobs(std::int64_t id) override {
    return remove_where("id = $1", id);
  }

  std::optional<JobRow> remove_next_jobs() override {
    return remove_where(fmt::format(R"(id = (SELECT id FROM covey_agent_jobs
                          WHERE agent = $1 AND owner = '' AND delay_ms = 0 ORDER BY place LIMIT 1{}))",
                                    db_.locking("FOR UPDATE SKIP LOCKED")),
                        agent_);
  }

  std::vector<JobRow> list_jobs(bool whole) override {
    std::vector<JobRow> rows;
    db_.run(fmt::format("SELECT {}, {} FROM covey_agent_jobs WHERE agent = $1 ORDER BY place",
                        job_columns, whole ? "jobs" : "NULL"),
            {agent_}, [&](const sql::Row& row) { rows.push_back(job_row(row)); });
    return rows;
  }

  void clear_jobs() override { db_.run("DELETE FROM covey_agent_jobs WHERE agent = $1", {agent_}); }

  void put_letter(const LetterRow& letter) override {
    db_.run(R"(INSERT INTO covey_agent_letters
               VALUES ($1, $2, 0, (SELECT pass FROM covey_agents WHERE agent = $1), $3, $4, $5, $6, $7)
               ON CONFLICT (agent, key) DO UPDATE SET mark = 0, pass = excluded.pass, attempts = $3,
                 failed = $4, node = $5, error = $6, data = $7)",
            {agent_, letter.key, letter.attempts, letter.failed, letter.node,
             sql::Blob{letter.error}, sql::Blob{letter.data}});
  }

  std::vector<LetterRow> letters(const std::string& after, std::size_t limit) override {
    std::vector<LetterRow> found;
    db_.run(R"(SELECT key, data, error, node, attempts, failed FROM covey_agent_letters
               WHERE agent = $1 AND key > $2 ORDER BY key LIMIT $3)",
            {agent_, after, static_cast<std::int64_t>(limit)}, [&](const sql::Row& row) {
              found.push_back({row.string(0), row.string(1), row.string(2), row.string(3),
                               row.integer(4), row.integer(5)});
            });
    return found;
  }

  // PostgreSQL might plan a join as a scan of the keys for every letter, so this uses a subquery.
  std::vector<std::string> raise_marks(std::span<const std::string> keys, LetterMark least,
                                       LetterMark mark) override {
    sql::Table wanted("agent, key");
    for (const std::string& key : keys) wanted.add({agent_, key});
    std::vector<std::string> found;
    db_.bulk(R"(SELECT r.key FROM {rows} WHERE (SELECT mark FROM covey_agent_letters AS l
                  WHERE l.agent = r.agent AND l.key = r.key))" +
                 fmt::format(" BETWEEN {} AND {}", mark_number(least), mark_number(mark)),
             wanted, [&](const sql::Row& row) { found.push_back(row.string(0)); });
    for (const std::string& key : found) {
      db_.run("UPDATE covey_agent_letters SET mark = $3 WHERE agent = $1 AND key = $2",
              {agent_, key, mark_number(mark)});
    }
    return found;
  }

  std::int64_t replace_marks(LetterMark from, LetterMark to) override {
    std::int64_t count = 0;
    db_.run("UPDATE covey_agent_letters SET mark = $3 WHERE agent = $1 AND mark = $2 RETURNING 1",
            {agent_, mark_number(from), mark_number(to)}, [&](const sql::Row&) { ++count; });
    return count;
  }

  std::int64_t remove_marked_letters(LetterMark mark) override {
    std::int64_t count = 0;
    db_.run("DELETE FROM covey_agent_letters WHERE agent = $1 AND mark = $2 RETURNING 1",
            {agent_, mark_number(mark)}, [&](const sql::Row&) { ++count; });
    return count;
  }

  std::int64_t remove_letters(std::span<const std::string> keys) override {
    std::int64_t count = 0;
    for (const std::string& key : keys) {
      db_.run("DELETE FROM covey_agent_letters WHERE agent = $1 AND key = $2 RETURNING 1",
              {agent_, key}, [&](const sql::Row&) { ++count; });
    }
    return count;
  }

  LetterCounts count_letters(std::int64_t pass) override {
    LetterCounts counts;
    db_.run(
        R"(SELECT count(*), count(*) FILTER (WHERE pass = $2 AND mark <> $3),
                 count(*) FILTER (WHERE mark = $4)
               FROM covey_agent_letters WHERE agent = $1)",
        {agent_, pass, mark_number(LetterMark::revived), mark_number(LetterMark::to_replay)},
        [&](const sql::Row& row) { counts = {row.integer(0), row.integer(1), row.integer(2)}; });
    return counts;
  }

 private:
  static JobRow job_row(const sql::Row& row) {
    return {row.integer(0), row.integer(1), row.integer(2), row.integer(3),
            row.integer(4), row.string(5),  row.string(6)};
  }

  std::optional<JobRow> remove_where(const std::string& condition, sql::Value value) {
    std::optional<JobRow> removed;
    db_.run(fmt::format("DELETE FROM covey_agent_jobs WHERE {} RETURNING {}, jobs", condition,
                        job_columns),
            {value}, [&](const sql::Row& row) { removed = job_row(row); });
    return removed;
  }

  sql::Connection& db_;
  const std::string& agent_;
};

}  // namespace

void install_agent(sql::Database& database, const std::string& agent) {
  database.install({"agents", {agent_tables_1}});
  database.write([&](sql::Connection& db) {
    db.run(
        "INSERT INTO covey_agents VALUES ($1, 0, 0, 0, 0, 0, $2, $2) ON CONFLICT (agent) DO "
        "NOTHING",
        {agent, sql::Blob{}});
  });
}

void with_agent_tables(sql::Connection& db, const std::string& agent,
                       const std::function<void(AgentTables&)>& work) {
  SqlAgentTables tables(db, agent);
  work(tables);
}

void complete_jobs(sql::Connection& db, const std::string& table, const JobRow& claimed,
                   const JobRow& left) {
  const std::string as_claimed = " WHERE id = $1 AND owner = $2 AND size = $3 RETURNING id";
  const auto found =
      left.size == 0
          ? db.integer("DELETE FROM " + table + as_claimed,
                       {claimed.id, claimed.owner, claimed.size})
          : db.integer("UPDATE " + table + " SET size = $4, jobs = $5" + as_claimed,
                       {claimed.id, claimed.owner, claimed.size, left.size, sql::Blob{left.jobs}});
  if (!found) throw Fenced("the jobs are no longer this node's");
}

}  // namespace covey::store
