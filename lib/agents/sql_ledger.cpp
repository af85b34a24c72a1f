#include "agents/tables.h"

namespace covey::agents {
namespace {

class SqlLedger final : public Ledger {
 public:
  SqlLedger(Context& context, Tables& tables) : agent_(context.settings.id), tables_(tables) {
    tables_.write([&](sql::Connection& db) {
      db.run("INSERT INTO covey_agents VALUES ($1, 0, 0, 0, 0, 0, $2, $2) ON CONFLICT DO NOTHING",
             {agent_, sql::Blob{}});
    });
  }

  bool credible(const std::string&, std::int64_t token) const override {
    return token >= oldest_token_;
  }

  std::int64_t lock(bool willing) override {
    const State seen = cached();
    // The lock may be this node's from a call whose answer was lost.
    if (!willing || (seen.token != 0 && seen.holder != node_of(tables_.holder))) return 0;
    const store::Lease lease = tables_.store.acquire(lock_name(agent_), tables_.holder);
    return lease.holder == tables_.holder ? lease.token : 0;
  }

  void unlock(std::int64_t token) override { tables_.store.release({lock_name(agent_), token}); }

  void save(std::int64_t token, Progress& progress, std::span<const DeadLetter> dead) override {
    tables_.write([&](sql::Connection& db) {
      pin_lock(db, agent_, token);
      write_letters(db, agent_, dead);
      if (progress.phase == Phase::idle) {
        db.run("DELETE FROM covey_agent_letters WHERE agent = $1 AND mark = $2",
               {agent_, std::int64_t{revived_mark}});
        db.run("DELETE FROM covey_agent_jobs WHERE agent = $1", {agent_});
      }
      db.run(R"(SELECT count(*), count(*) FILTER (WHERE pass = $2 AND mark <> $3)
                FROM covey_agent_letters WHERE agent = $1)",
             {agent_, progress.passes, std::int64_t{revived_mark}}, [&](const sql::Row& row) {
               progress.dead_letters = row.integer(0);
               progress.failed = row.integer(1);
             });
      // A post to the store's queue whose answer was lost may be ahead of what its caller knows.
      db.run(R"(UPDATE covey_agents SET pass = $2, progress = $3,
                  last_key = CASE WHEN posted > $4 THEN last_key ELSE $5 END,
                  posted = CASE WHEN posted > $4 THEN posted ELSE $4 END
                WHERE agent = $1)",
             {agent_, progress.passes, sql::Blob{encode_progress(progress)}, progress.posted,
              sql::Blob{progress.cursor}});
    });
  }

  std::vector<Job> queued_in_store() override { return queued_jobs(tables_, agent_); }

  void keep_in_store(const std::unordered_set<std::string>& keys) override {
    std::vector<Job> jobs = queued_in_store();
    std::erase_if(jobs, [&](const Job& job) { return !keys.contains(job.key); });
    tables_.write([&](sql::Connection& db) {
      db.run("DELETE FROM covey_agent_jobs WHERE agent = $1", {agent_});
      if (jobs.empty()) return;
      db.run("INSERT INTO covey_agent_jobs VALUES ($1, $2, 0, $3, 0, 0, '', $4)",
             {random_id(), agent_, std::int64_t{std::ssize(jobs)}, sql::Blob{encode_jobs(jobs)}});
    });
  }

  void cancel_revivals() override {
    tables_.write([&](sql::Connection& db) {
      db.run("UPDATE covey_agent_letters SET mark = $2 WHERE agent = $1 AND mark = $3",
             {agent_, std::int64_t{dead_mark}, std::int64_t{revived_mark}});
    });
  }

  std::vector<Job> to_replay(const std::string& after, std::size_t limit) override {
    std::vector<Job> jobs;
    tables_.database.read([&](sql::Connection& db) {
      db.run(R"(SELECT key, data FROM covey_agent_letters
                WHERE agent = $1 AND key > $2 AND mark <> $3 ORDER BY key LIMIT $4)",
             {agent_, after, std::int64_t{dead_mark}, static_cast<std::int64_t>(limit)},
             [&](const sql::Row& row) { jobs.push_back({row.string(0), row.string(1)}); });
    });
    return jobs;
  }

  void revive(std::span<const Job> jobs) override {
    sql::Table keys("agent, key");
    for (const Job& job : jobs) keys.add({agent_, job.key});
    tables_.write([&](sql::Connection& db) { mark(db, keys, revived_mark); });
  }

 private:
  Answer carry_out(const Order& order) override {
    Answer answer;
    const auto work = [&](sql::Connection& db) {
      answer = {};
      if (order.kind == Order::trigger) change(db, "triggers = triggers + 1");
      if (order.kind == Order::pause) change(db, "paused = 1");
      if (order.kind == Order::resume) change(db, "paused = 0");
      if (order.kind == Order::list) answer.letters = list(db, order);
      if (order.kind == Order::replay) answer.count = mark_for_replay(db, order.keys);
      if (answer.count > 0) change(db, "replays = replays + 1");
      answer.state = read_state(db);
    };
    const bool reads = order.kind == Order::look || order.kind == Order::list;
    reads ? tables_.database.read(work) : tables_.write(work);
    return answer;
  }

  void change(sql::Connection& db, const std::string& assignment) const {
    db.run("UPDATE covey_agents SET " + assignment + " WHERE agent = $1", {agent_});
  }

  State read_state(sql::Connection& db) {
    State state;
    db.run(R"(SELECT triggers, replays, paused, holder, token, progress, last_key, posted
              FROM covey_agents LEFT JOIN covey_leases ON name = $2 WHERE agent = $1)",
           {agent_, lock_name(agent_)}, [&](const sql::Row& row) {
             const bool held = !row.bytes(3).empty();
             state = {row.integer(0),
                      row.integer(1),
                      row.integer(2) != 0,
                      node_of(row.bytes(3)),
                      held ? row.integer(4) : 0,
                      decode_progress(row.bytes(5))};
             state.progress.cursor = row.string(6);
             state.progress.pending += row.integer(7) - state.progress.posted;
             state.progress.posted = row.integer(7);
             if (held) oldest_token_ = state.token;
           });
    return state;
  }

  std::vector<DeadLetter> list(sql::Connection& db, const Order& order) const {
    std::vector<DeadLetter> letters;
    db.run(R"(SELECT key, data, attempts, error, node, failed FROM covey_agent_letters
              WHERE agent = $1 AND key > $2 ORDER BY key LIMIT $3)",
           {agent_, order.after, static_cast<std::int64_t>(order.limit)}, [&](const sql::Row& row) {
             letters.push_back({{row.string(0), row.string(1), static_cast<int>(row.integer(2))},
                                row.string(3),
                                row.string(4),
                                from_milliseconds(row.integer(5))});
           });
    return letters;
  }

  std::int64_t mark_for_replay(sql::Connection& db, const std::vector<std::string>& keys) const {
    if (!keys.empty()) {
      sql::Table table("agent, key");
      for (const std::string& key : keys) table.add({agent_, key});
      return mark(db, table, replay_mark);
    }
    std::int64_t count = 0;
    db.run("UPDATE covey_agent_letters SET mark = $2 WHERE agent = $1 AND mark <= $2 RETURNING 1",
           {agent_, std::int64_t{replay_mark}}, [&](const sql::Row&) { ++count; });
    return count;
  }

  /// Never lowers a mark. PostgreSQL might plan a join as a scan of the keys for every letter.
  std::int64_t mark(sql::Connection& db, const sql::Table& keys, Mark value) const {
    std::vector<std::string> found;
    db.bulk(R"(SELECT r.key FROM {rows} WHERE (SELECT mark FROM covey_agent_letters AS l
                 WHERE l.agent = r.agent AND l.key = r.key) <= )" +
                std::to_string(value),
            keys, [&](const sql::Row& row) { found.push_back(row.string(0)); });
    for (const std::string& key : found) {
      db.run("UPDATE covey_agent_letters SET mark = $3 WHERE agent = $1 AND key = $2",
             {agent_, key, std::int64_t{value}});
    }
    return std::ssize(found);
  }

  const std::string agent_;
  Tables& tables_;
  std::atomic<std::int64_t> oldest_token_ = 0;
};

}  // namespace

std::unique_ptr<Ledger> make_sql_ledger(Context& context, Tables& tables) {
  return std::make_unique<SqlLedger>(context, tables);
}

}  // namespace covey::agents
