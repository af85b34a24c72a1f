// The jobs are rows of the store. Workers claim rows, and record their results there by themselves.
// The lock holder posts, times the retries on its own clock, and frees the rows of dead nodes.
#include <algorithm>
#include <deque>
#include <map>
#include <random>
#include <set>
#include <utility>

#include "agents/queues/job_queue.h"
#include "agents/records.h"

namespace covey::agents {
namespace {

using namespace std::chrono_literals;
using store::Access;
using store::AgentTables;
using store::JobRow;

/// An idle node looks for jobs this often. That matters only while the distribution channel is cut,
/// because otherwise `JobsQueued` announces new jobs.
constexpr Duration idle_look_interval = 1s;
constexpr std::size_t most_claims_at_once = 64;

/// Generates ids for new rows on a worker thread, from a seed that was drawn on the event loop.
class RowIds {
 public:
  explicit RowIds(const Context& context) : random_(context.host().random()) {}
  std::int64_t next() { return static_cast<std::int64_t>(random_() >> 1 | 1); }

 private:
  std::mt19937_64 random_;
};

/// Holds the queue's rows without their jobs, and the holders of node leases. The leases are read
/// after the rows, so a row's owner that holds no lease is really gone.
struct Survey {
  std::vector<JobRow> rows;
  std::set<std::string> holders;
};

/// Makes rows whose retry is due, and rows whose owner has died, free for any worker.
void free_rows(AgentTables& tables, const std::vector<std::int64_t>& due,
               const std::vector<std::int64_t>& lost, SystemTime now) {
  for (const std::int64_t id : due) {
    std::optional<JobRow> row = tables.remove_jobs(id);
    if (!row) continue;
    row->delay_ms = 0;
    tables.insert_jobs(*row);
  }
  for (const std::int64_t id : lost) {
    std::optional<JobRow> row = tables.remove_jobs(id);
    if (!row) continue;
    // An earlier attempt of this call may have freed it already.
    const std::string owner = std::exchange(row->owner, {});
    if (owner.empty() || !kills_its_node(static_cast<int>(++row->losses))) {
      tables.insert_jobs(*row);
      continue;
    }
    for (Job& job : decode_jobs(row->jobs)) {
      tables.put_letter(row_of(letter_for_losses(std::move(job), runtime::node_of(owner), now)));
    }
  }
}

class StoreProducer final : public JobProducer {
 public:
  StoreProducer(Context& context, std::int64_t token) : context_(context), token_(token) {}

  void post(Post post, runtime::Action done) override {
    const std::int64_t count = std::ssize(post.jobs);
    auto insert = [post = std::move(post), token = token_, most = context_.settings.batch_size,
                   ids = RowIds(context_)](AgentTables& tables) mutable {
      require_lock(tables, token);
      if (!tables.raise_posted(post.posted, post.through)) return;
      for (std::span<const Job> left = post.jobs; !left.empty();) {
        const std::size_t size = batch_size(left, most, 0);
        queue_jobs(tables, {ids.next(), post.posted - std::ssize(left)}, left.first(size));
        left = left.subspan(size);
      }
    };
    const Access access = context_.settings.pooling ? Access::write : Access::write_unpooled;
    posts_.with_store(context_.transaction(access, std::move(insert)),
                      [this, count, done = std::move(done)] {
                        posted_ += count;
                        if (report_) report_->pending += count;
                        announce_jobs();
                        done();
                      });
  }

  std::optional<QueueReport> advance(bool hold) override {
    if (surveys_.idle() && context_.now() >= next_survey_) survey(hold);
    return report_;
  }

  void list_unfinished(std::function<void(Keys)> done) override {
    const auto keys = [](AgentTables& tables) {
      Keys found;
      for (Job& job : queued_jobs(tables)) found.push_back(std::move(job.key));
      return found;
    };
    posts_.with_store(context_.transaction(Access::read, keys), std::move(done));
  }

  void receive(const std::string& /*from*/, const Body& /*body*/) override {}

 private:
  void survey(bool hold) {
    auto look = [list = context_.transaction(Access::read, [](AgentTables& tables) {
      return tables.list_jobs(false);
    })](store::Store& store) mutable {
      Survey found{list(store)};
      for (store::Lease& lease : store.leases(store::node_lease("")))
        found.holders.insert(std::move(lease.holder));
      return found;
    };
    surveys_.with_store(std::move(look), [this, hold, before = posted_](const Survey& found) {
      take_survey(found, hold);
      // The survey may have missed jobs that were posted while it ran. Counting them twice only
      // delays the end of the pass.
      report_->pending += posted_ - before;
    });
  }

  void take_survey(const Survey& found, bool hold) {
    const TimePoint now = context_.now();
    QueueReport report;
    std::vector<std::int64_t> due, lost;
    std::map<std::int64_t, TimePoint> retries;
    bool ready = false;
    for (const JobRow& row : found.rows) {
      report.pending += row.size;
      if (row.delay_ms > 0) {
        report.delayed += row.size;
        retries[row.id] = retries_.try_emplace(row.id, now + 1ms * row.delay_ms).first->second;
        if (retries[row.id] <= now) due.push_back(row.id);
      } else if (row.owner.empty()) {
        ready = true;
      } else if (!found.holders.contains(row.owner)) {
        lost.push_back(row.id);
      } else {
        report.claimed = true;
      }
    }
    retries_ = std::move(retries);
    // Look often while jobs are being finished quickly.
    if (!report_ || report_->pending != report.pending) moved_ = now;
    next_survey_ = now + std::clamp<Duration>((now - moved_) / 2, 2ms, 100ms);
    context_.host().after(next_survey_ - now, [] {});
    report_ = std::move(report);
    if (!hold && ready && now > announced_ + 50ms) announce_jobs();
    if (due.empty() && lost.empty()) return;
    const auto free = [due, lost, time = context_.wall_time()](AgentTables& tables) {
      free_rows(tables, due, lost, time);
    };
    surveys_.with_store(context_.transaction(Access::write, free), [this] { announce_jobs(); });
  }

  void announce_jobs() {
    announced_ = context_.now();
    context_.send_to_all(JobsQueued{});
  }

  Context& context_;
  const std::int64_t token_;
  runtime::Calls posts_ = context_.calls();
  runtime::Calls surveys_ = context_.calls();
  std::optional<QueueReport> report_;
  std::int64_t posted_ = 0;
  std::map<std::int64_t, TimePoint> retries_;  ///< When each delayed row is due.
  TimePoint next_survey_;
  TimePoint moved_;
  TimePoint announced_;
};

/// One transaction of a node's workers: it records their results, and claims their next batches.
class WorkerTransaction {
 public:
  struct Finished {
    JobBatch batch;
    NextSteps next;
  };

  WorkerTransaction(const Context& context, std::vector<Finished> finished, std::size_t claims,
                    std::size_t batch_size)
      : owner_(context.node.lease.holder()),
        finished_(std::move(finished)),
        batch_size_(batch_size),
        needs_pass_(bool(context.settings.post_job)),
        ids_(context) {
    for (std::size_t i = 0; i < claims; ++i) claim_ids_.push_back(ids_.next());
  }

  std::vector<JobBatch> operator()(AgentTables& tables) {
    for (const Finished& one : finished_) record(tables, one);
    // An earlier attempt may have been committed, with claims that no worker has heard of.
    if (std::exchange(attempted_, true)) {
      for (const std::int64_t id : claim_ids_)
        record(tables, {{.id = static_cast<std::uint64_t>(id)}});
    }
    std::vector<JobBatch> claimed;
    for (const std::int64_t id : claim_ids_) {
      std::optional<JobRow> row = tables.remove_next_jobs();
      if (!row) break;
      claimed.push_back(claim(tables, *row, id));
    }
    if (needs_pass_ && !claimed.empty()) {
      const std::uint64_t pass = state_of(tables.row()).record.id;
      for (JobBatch& batch : claimed) batch.pass = pass;
    }
    return claimed;
  }

 private:
  void record(AgentTables& tables, const Finished& one) {
    std::optional<JobRow> row = tables.remove_jobs(static_cast<std::int64_t>(one.batch.id));
    if (!row) return;
    // The row has another owner by now, or more of its jobs were committed than the worker knows.
    // In both cases the result is dropped and the row is put back.
    if (row->owner != owner_ ||
        std::cmp_not_equal(row->size, one.batch.jobs.size() - one.batch.committed)) {
      if (row->owner == owner_) row->owner.clear();
      row->id = ids_.next();
      return tables.insert_jobs(*row);
    }
    const std::int64_t delay_ms =
        std::chrono::ceil<std::chrono::milliseconds>(one.next.delay).count();
    const std::int64_t place =
        one.next.put_off ? std::max(row->place, tables.row().posted) + 1 : row->place;
    queue_jobs(tables, {.id = ids_.next(), .place = place, .losses = row->losses},
               one.next.unstarted);
    queue_jobs(
        tables,
        {.id = ids_.next(), .place = row->place, .losses = row->losses, .delay_ms = delay_ms},
        one.next.retries);
    for (const DeadLetter& letter : one.next.dead) tables.put_letter(row_of(letter));
  }

  /// A claimed row gets a new id, so that no earlier claim on its jobs can record a result for it.
  JobBatch claim(AgentTables& tables, const JobRow& row, std::int64_t id) const {
    std::vector<Job> jobs = decode_jobs(row.jobs);
    const std::size_t size = batch_size(jobs, batch_size_, static_cast<int>(row.losses));
    queue_jobs(tables, {.id = row.id, .place = row.place, .losses = row.losses},
               std::span(jobs).subspan(size));
    jobs.resize(size);
    queue_jobs(tables, {.id = id, .place = row.place, .losses = row.losses, .owner = owner_}, jobs);
    return {.id = static_cast<std::uint64_t>(id), .jobs = std::move(jobs)};
  }

  std::string owner_;
  std::vector<Finished> finished_;
  std::size_t batch_size_;
  bool needs_pass_;
  RowIds ids_;
  std::vector<std::int64_t> claim_ids_;
  bool attempted_ = false;
};

class StoreConsumer final : public JobConsumer {
 public:
  explicit StoreConsumer(Context& context) : context_(context) {}

  void advance(const Demand& demand) override {
    for (; !demand.open && !arrived_.empty(); arrived_.pop_front())
      settle(std::move(arrived_.front()), {});
    if (!demand.open) next_look_ = {};
    const bool looks =
        demand.open && context_.now() >= next_look_ && demand.idle_workers > arrived_.size();
    if (!calls_.idle() || (!looks && finished_.empty())) return;
    const std::size_t claims =
        looks ? std::min(demand.idle_workers - arrived_.size(), most_claims_at_once) : 0;
    if (looks) next_look_ = context_.now() + idle_look_interval;
    WorkerTransaction work(context_, std::exchange(finished_, {}), claims, demand.batch_size);
    calls_.with_store(context_.transaction(Access::write, std::move(work)),
                      [this](std::vector<JobBatch> claimed) {
                        if (!claimed.empty()) next_look_ = {};
                        std::ranges::move(claimed, std::back_inserter(arrived_));
                      });
  }

  std::optional<JobBatch> take(std::size_t /*batch_size*/) override {
    if (arrived_.empty()) return std::nullopt;
    JobBatch batch = std::move(arrived_.front());
    arrived_.pop_front();
    return batch;
  }

  void settle(JobBatch batch, BatchResult result) override {
    if (batch.committed == batch.jobs.size()) return;
    NextSteps next =
        next_steps(context_.settings, batch.jobs, result, context_.name(), context_.wall_time());
    finished_.push_back({std::move(batch), std::move(next)});
  }

  bool idle() const override { return calls_.idle() && finished_.empty() && arrived_.empty(); }

  runtime::StoreCall last_call() override {
    if (idle()) return {};
    return context_.transaction(
        Access::write, [results = WorkerTransaction(context_, std::exchange(finished_, {}), 0, 1),
                        self = context_.node.lease.holder()](AgentTables& tables) mutable {
          results(tables);
          for (const JobRow& listed : tables.list_jobs(false)) {
            if (listed.owner != self) continue;
            std::optional<JobRow> row = tables.remove_jobs(listed.id);
            if (!row) continue;
            if (row->owner == self) row->owner.clear();
            tables.insert_jobs(*row);
          }
        });
  }

  void receive(const std::string& /*from*/, Body body) override {
    if (std::holds_alternative<JobsQueued>(body)) next_look_ = {};
  }

 private:
  Context& context_;
  runtime::Calls calls_ = context_.calls();
  std::deque<JobBatch> arrived_;
  std::vector<WorkerTransaction::Finished> finished_;
  TimePoint next_look_;
};

}  // namespace

QueueKind store_queue() {
  return {[](Context& context, std::int64_t token) -> std::unique_ptr<JobProducer> {
            return std::make_unique<StoreProducer>(context, token);
          },
          [](Context& context) -> std::unique_ptr<JobConsumer> {
            return std::make_unique<StoreConsumer>(context);
          }};
}

}  // namespace covey::agents
