// A node's side of a broker's queue: it joins the jobs that have arrived into batches for its idle
// workers, and asks the lock holder whether it may run them.
#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "agents/queues/broker_inbox.h"

namespace covey::agents {
namespace {

constexpr Duration request_interval = std::chrono::milliseconds(500);

class BrokerConsumer final : public JobConsumer {
 public:
  explicit BrokerConsumer(Context& context) : context_(context), inbox_(context) {}

  void advance(const Demand& demand) override {
    const bool takes = inbox_.takes(demand.open);
    // A node that takes nothing joins what has arrived only to give it back.
    std::size_t workers = demand.idle_workers - std::min(demand.idle_workers, waiting_.size());
    if (!takes) workers = SIZE_MAX;
    for (; workers > 0 && inbox_.front() != nullptr; --workers) join_batch(demand.batch_size);
    for (auto at = waiting_.begin(); at != waiting_.end();) {
      Waiting& one = at->second;
      if (!takes || one.batch.token != context_.state.token) {
        give_back(one);
        at = waiting_.erase(at);
        continue;
      }
      ++at;
      if (one.granted || context_.now() < one.next_request) continue;
      one.next_request = context_.now() + request_interval;
      context_.send(one.batch.reply_to, RunRequest{one.batch.token, one.batch.id, one.ids});
    }
    inbox_.advance(demand.open, takes ? workers * demand.batch_size : 0);
  }

  std::optional<JobBatch> take(std::size_t /*batch_size*/) override {
    const auto ready = std::ranges::find_if(waiting_, [&](const auto& entry) {
      return entry.second.granted && entry.second.batch.token == context_.state.token;
    });
    if (ready == waiting_.end()) return std::nullopt;
    Waiting one = std::move(waiting_.extract(ready).mapped());
    running_[one.batch.id] = std::move(one.ids);
    return std::move(one.batch);
  }

  void settle(JobBatch batch, BatchResult result) override {
    report(batch, running_.extract(batch.id).mapped(), result);
  }

  bool idle() const override { return waiting_.empty() && inbox_.idle(); }

  void receive(const std::string& from, Body body) override {
    if (const auto* grant = std::get_if<RunGrant>(&body)) return take_grant(*grant);
    const auto* poll = std::get_if<Poll>(&body);
    if (poll == nullptr) return;
    PollReply reply{poll->token, poll->next_batch};
    for (const auto& [token, id] : held_) {
      if (token == poll->token) reply.batches.push_back(id);
    }
    context_.send(from, std::move(reply));
  }

  std::string trouble() const override { return inbox_.trouble(); }

 private:
  using Ids = std::vector<std::uint64_t>;

  /// A batch that no worker has taken yet. Its id is this node's own number for it.
  struct Waiting {
    JobBatch batch;
    Ids ids{};                                     ///< The lock holder's id for each job.
    std::vector<BrokerInbox::Receipt> receipts{};  ///< Empty once the messages are accepted.
    bool granted = false;
    TimePoint next_request{};
  };

  void join_batch(std::size_t size) {
    // The number is random, so that a grant to the last run of this node matches no request.
    const auto number = static_cast<std::uint64_t>(context_.host().random());
    Waiting one{{context_.state.token, number}};
    for (BrokerInbox::Arrival* next = inbox_.front(); next != nullptr && one.ids.size() < size;
         next = inbox_.front()) {
      JobBatch& job = next->job;
      if (!one.ids.empty() && (one.batch.alone || job.alone || one.batch.pass != job.pass)) break;
      if (held_.emplace(job.token, job.id).second) {
        one.batch.reply_to = job.reply_to;
        one.batch.alone = job.alone;
        one.batch.pass = job.pass;
        one.batch.jobs.push_back(std::move(job.jobs.front()));
        one.ids.push_back(job.id);
        one.receipts.push_back(next->receipt);
      } else {
        inbox_.accept(next->receipt);  // It is delivered again after a lost connection.
      }
      inbox_.pop();
    }
    if (!one.ids.empty()) waiting_.emplace(number, std::move(one));
  }

  void take_grant(const RunGrant& grant) {
    const auto found = waiting_.find(grant.number);
    if (found == waiting_.end() || found->second.granted) return;
    Waiting& one = found->second;
    one.granted = true;
    for (const auto& receipt : std::exchange(one.receipts, {})) inbox_.accept(receipt);
    std::vector<Job> jobs = std::exchange(one.batch.jobs, {});
    const Ids ids = std::exchange(one.ids, {});
    for (std::size_t i = 0; i < ids.size(); ++i) {
      if (std::ranges::binary_search(grant.batches, ids[i])) {
        one.batch.jobs.push_back(std::move(jobs[i]));
        one.ids.push_back(ids[i]);
      } else {
        held_.erase({one.batch.token, ids[i]});
      }
    }
    if (one.ids.empty()) waiting_.erase(found);
  }

  /// The lock holder posts the jobs anew. Releasing their messages would count as deliveries, and
  /// a broker may drop a message after a number of those.
  void give_back(const Waiting& one) {
    for (const auto& receipt : one.receipts) inbox_.accept(receipt);
    report(one.batch, one.ids, {});
  }

  void report(const JobBatch& batch, const Ids& ids, const BatchResult& result) {
    Results results{batch.token};
    for (std::size_t i = 0; i < ids.size(); ++i) {
      results.batches.emplace_back(ids[i], BatchResult{i < result.handled ? 1U : 0U});
      held_.erase({batch.token, ids[i]});
    }
    for (const JobFailure& failure : result.failures)
      results.batches[failure.index].second.failures.push_back({0, failure.error, failure.final});
    context_.send(batch.reply_to, std::move(results));
  }

  Context& context_;
  BrokerInbox inbox_;
  std::map<std::uint64_t, Waiting> waiting_;
  std::map<std::uint64_t, Ids> running_;
  /// The token and id of each job that waits or runs here.
  std::set<std::pair<std::int64_t, std::uint64_t>> held_;
};

}  // namespace

std::unique_ptr<JobConsumer> broker_consumer(Context& context) {
  return std::make_unique<BrokerConsumer>(context);
}

}  // namespace covey::agents
