#include <algorithm>
#include <condition_variable>
#include <map>
#include <utility>

#include "agents/queues/queue.h"

// Workers claim rows of covey_agent_jobs and settle them by themselves. The lock holder posts, and
// times the retries on its own clock.
namespace covey::agents {
namespace {

using namespace std::chrono_literals;

/// Nudges make this matter only while the distribution channel is cut.
constexpr Duration idle_poll_interval = 1s;

struct JobRow {
  std::int64_t id = 0;
  std::int64_t place = 0;
  std::int64_t losses = 0;
  std::vector<Job> jobs;
};

class StoreQueue final : public Queue {
 public:
  StoreQueue(Context& context, Tables& tables)
      : context_(context), agent_(context.settings.id), tables_(tables) {}

  void begin(std::int64_t token) override { token_ = token; }
  void end() override { retries_.clear(); }

  void post(const Post& post) override {
    const auto work = [&](sql::Connection& db) {
      tables_.store.check_not_restored(db);
      pin_lock(db, agent_, token_);
      const auto fresh = db.integer(R"(UPDATE covey_agents SET posted = $2, last_key = $3
                                       WHERE agent = $1 AND posted < $2 RETURNING posted)",
                                    {agent_, post.posted, sql::Blob{post.through}});
      for (auto left = post.jobs; fresh && !left.empty();) {
        const std::size_t size = lot_size(left, context_.settings.batch_size, 0);
        insert(db, {random_id(), post.posted - std::ssize(left)}, left.first(size));
        left = left.subspan(size);
      }
    };
    if (context_.settings.pooling) {
      tables_.database.write(work);
    } else {
      sql::Database(tables_.connection).write(work);
    }
    announce_jobs();
  }

  Backlog tend(bool hold) override {
    Backlog backlog;
    std::vector<std::int64_t> due;
    std::vector<std::int64_t> lost;
    bool ready = false;
    std::map<std::int64_t, TimePoint> retries;
    const TimePoint now = Clock::now();
    const auto count = [&](const sql::Row& row) {
      const std::int64_t id = row.integer(0);
      backlog.pending += row.integer(1);
      if (row.integer(2) > 0) {
        backlog.delayed += row.integer(1);
        retries[id] = retries_.try_emplace(id, now + 1ms * row.integer(2)).first->second;
        if (retries[id] <= now) due.push_back(id);
      } else if (row.bytes(3).empty()) {
        ready = true;
      } else if (row.integer(4) == 0) {
        lost.push_back(id);
      }
    };
    tables_.database.read([&](sql::Connection& db) {
      db.run(R"(SELECT id, size, delay_ms, owner,
                  (SELECT count(*) FROM covey_leases WHERE name >= 'agents/' AND holder = owner)
                FROM covey_agent_jobs WHERE agent = $1)",
             {agent_}, count);
    });
    retries_ = std::move(retries);
    if (!due.empty() || !lost.empty()) free_rows(due, lost);
    if (!hold && (!due.empty() || !lost.empty() || (ready && now > announced_ + 50ms))) {
      announce_jobs();
    }
    // Look often while jobs are being finished quickly.
    if (std::exchange(pending_, backlog.pending) != backlog.pending) moved_ = now;
    backlog.patience = std::clamp<Duration>((now - moved_) / 2, 2ms, backlog.patience);
    return backlog;
  }

  KeySet unfinished() override {
    KeySet keys;
    for (Job& job : queued_jobs(tables_, agent_)) keys.insert(std::move(job.key));
    return keys;
  }

  void set_open(bool open) override {
    const std::lock_guard lock(mutex_);
    open_ = open;
    next_look_ = {};
    changed_.notify_all();
  }

  std::optional<Lot> take(std::size_t most, Duration patience) override {
    if (!await_turn(patience)) return {};
    const std::int64_t id = random_id();
    std::optional<Lot> lot;
    try {
      free_doubtful_claims();
      tables_.write([&](sql::Connection& db) { lot = claim(db, id, most); });
    } catch (const store::Unreachable&) {
      const std::lock_guard lock(mutex_);
      if (lot) doubtful_.push_back(id);
      throw;
    }
    if (lot) expect_jobs();
    return lot;
  }

  void settle(const Lot& lot, const Outcome& outcome) override {
    if (lot.committed == lot.jobs.size()) return;
    const Verdict verdict = judge(context_.settings, lot.jobs, outcome, context_.node());
    tables_.write([&](sql::Connection& db) {
      std::optional<JobRow> row;
      db.run("DELETE FROM covey_agent_jobs " + as_claimed() + " RETURNING place, losses",
             {id_of(lot), tables_.holder, size_of(lot)},
             [&](const sql::Row& found) { row = {0, found.integer(0), found.integer(1)}; });
      // The row is another's by now, or more of it was committed than its worker learned.
      if (!row) return unclaim(db, id_of(lot));
      insert(db, {random_id(), row->place, row->losses}, verdict.unstarted);
      insert(db, {random_id(), row->place, row->losses}, verdict.retries, verdict.delay);
      write_letters(db, agent_, verdict.dead);
    });
  }

  void complete(sql::Connection& db, const std::string& table, const Lot& lot,
                const Outcome& outcome) override {
    std::vector<Job> left;
    left.reserve(lot.jobs.size() - outcome.succeeded());
    for (const Failure& failure : outcome.failures) left.push_back(lot.jobs[failure.index]);
    left.insert(left.end(), lot.jobs.begin() + outcome.handled, lot.jobs.end());
    const auto found =
        left.empty() ? db.integer("DELETE FROM " + table + " " + as_claimed() + " RETURNING id",
                                  {id_of(lot), tables_.holder, size_of(lot)})
                     : db.integer("UPDATE " + table + " SET size = $4, jobs = $5 " + as_claimed() +
                                      " RETURNING id",
                                  {id_of(lot), tables_.holder, size_of(lot),
                                   std::int64_t{std::ssize(left)}, sql::Blob{encode_jobs(left)}});
    if (!found) throw store::Fenced("the jobs are no longer this node's");
  }

  void receive(const std::string&, Body body, const ReplyTo&) override {
    if (std::holds_alternative<Nudge>(body)) expect_jobs();
  }

 private:
  static std::string as_claimed() { return "WHERE id = $1 AND owner = $2 AND size = $3"; }
  static std::int64_t id_of(const Lot& lot) { return static_cast<std::int64_t>(lot.id); }
  static std::int64_t size_of(const Lot& lot) {
    return static_cast<std::int64_t>(lot.jobs.size() - lot.committed);
  }

  void insert(sql::Connection& db, const JobRow& row, std::span<const Job> jobs,
              Duration delay = {}, std::string_view owner = {}) const {
    if (jobs.empty()) return;
    db.run("INSERT INTO covey_agent_jobs VALUES ($1, $2, $3, $4, $5, $6, $7, $8)",
           {row.id, agent_, row.place, std::int64_t{std::ssize(jobs)}, row.losses,
            std::int64_t{std::chrono::ceil<std::chrono::milliseconds>(delay).count()}, owner,
            sql::Blob{encode_jobs(jobs)}});
  }

  static JobRow job_row(const sql::Row& row) {
    return {row.integer(0), row.integer(1), row.integer(2), decode_jobs(row.bytes(3))};
  }

  /// A claimed row gets a new id, so that no earlier claim on its jobs can settle it.
  std::optional<Lot> claim(sql::Connection& db, std::int64_t id, std::size_t most) const {
    std::optional<JobRow> row;
    db.run(R"(DELETE FROM covey_agent_jobs WHERE id = (
                SELECT id FROM covey_agent_jobs WHERE agent = $1 AND owner = '' AND delay_ms = 0
                ORDER BY place LIMIT 1)" +
               db.locking("FOR UPDATE SKIP LOCKED") + ") RETURNING id, place, losses, jobs",
           {agent_}, [&](const sql::Row& found) { row = job_row(found); });
    if (!row) return {};
    const std::size_t size = lot_size(row->jobs, most, static_cast<int>(row->losses));
    insert(db, *row, std::span(row->jobs).subspan(size));
    row->jobs.resize(size);
    insert(db, {id, row->place, row->losses}, row->jobs, {}, tables_.holder);
    return Lot{0, static_cast<std::uint64_t>(id), std::move(row->jobs)};
  }

  void unclaim(sql::Connection& db, std::int64_t id) const {
    db.run("UPDATE covey_agent_jobs SET owner = '' WHERE id = $1 AND owner = $2",
           {id, tables_.holder});
  }

  /// Those whose commit was not answered, and which no thread therefore runs.
  void free_doubtful_claims() {
    std::unique_lock lock(mutex_);
    const auto ids = doubtful_;
    lock.unlock();
    for (const std::int64_t id : ids) {
      tables_.write([&](sql::Connection& db) { unclaim(db, id); });
      const std::lock_guard again(mutex_);
      std::erase(doubtful_, id);
    }
  }

  void free_rows(const std::vector<std::int64_t>& due, const std::vector<std::int64_t>& lost) {
    tables_.write([&](sql::Connection& db) {
      db.run("UPDATE covey_agent_jobs SET delay_ms = 0 WHERE id" + db.among("$1"),
             {sql::Integers(due)});
      std::vector<std::pair<JobRow, std::string>> rows;
      db.run("DELETE FROM covey_agent_jobs WHERE id" + db.among("$1") +
                 " RETURNING id, place, losses, jobs, owner",
             {sql::Integers(lost)},
             [&](const sql::Row& row) { rows.emplace_back(job_row(row), node_of(row.bytes(4))); });
      std::vector<DeadLetter> dead;
      for (auto& [row, node] : rows) {
        if (is_lethal(static_cast<int>(++row.losses))) {
          for (Job& job : row.jobs) dead.push_back(lethal_letter(std::move(job), node));
        } else {
          insert(db, row, row.jobs);
        }
      }
      write_letters(db, agent_, dead);
    });
  }

  /// While the queue seems empty, one thread looks now and then for all of this node's.
  bool await_turn(Duration patience) {
    std::unique_lock lock(mutex_);
    const auto turn = [&] { return open_ && Clock::now() >= next_look_; };
    const bool was_open = open_;
    changed_.wait_for(lock, patience, [&] { return turn() || open_ != was_open; });
    if (!turn()) return false;
    next_look_ = Clock::now() + idle_poll_interval;
    return true;
  }

  void expect_jobs() {
    const std::lock_guard lock(mutex_);
    next_look_ = {};
    changed_.notify_one();
  }

  void announce_jobs() {
    announced_ = Clock::now();
    expect_jobs();
    context_.nudge_others({});
  }

  Context& context_;
  const std::string agent_;
  Tables& tables_;

  // The lock holder's.
  std::int64_t token_ = 0;
  std::map<std::int64_t, TimePoint> retries_;
  std::int64_t pending_ = 0;
  TimePoint moved_;
  TimePoint announced_;

  // The workers'.
  std::mutex mutex_;
  std::condition_variable changed_;
  bool open_ = false;
  TimePoint next_look_;
  std::vector<std::int64_t> doubtful_;
};

}  // namespace

std::unique_ptr<Queue> make_store_queue(Context& context, Tables& tables) {
  return std::make_unique<StoreQueue>(context, tables);
}

}  // namespace covey::agents
