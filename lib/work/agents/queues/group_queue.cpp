// The lock holder keeps the jobs, and each idle worker of each node asks it for a job batch.
#include <set>
#include <utility>

#include "agents/queues/result_collector.h"

namespace covey::agents {
namespace {

class GroupProducer final : public JobProducer {
 public:
  GroupProducer(Context& context, std::int64_t token)
      : context_(context),
        pending_(context.settings, token, [&context] { return context.wall_time(); }) {}

  void post(Post post, runtime::Action done) override {
    pending_.add(std::move(post));
    done();
  }

  std::optional<QueueReport> advance(bool hold) override {
    if (collector_.advance()) requests_.clear();
    // Release the due retries before handing out jobs, and make the report only afterwards.
    std::vector<DeadLetter> dead = pending_.advance(context_.now()).dead;
    if (!hold && context_.state_is_fresh()) hand_out();
    QueueReport report = pending_.advance(context_.now());
    report.dead = std::move(dead);
    return report;
  }

  void list_unfinished(std::function<void(Keys)> done) override { done(pending_.unfinished()); }

  void receive(const std::string& from, const Body& body) override {
    const auto* request = std::get_if<BatchRequest>(&body);
    if (request && request->token == pending_.token()) requests_.emplace_back(from, request->jobs);
    if (std::holds_alternative<Leaving>(body))
      std::erase_if(requests_, [&](const auto& one) { return one.first == from; });
    collector_.receive(from, body);
  }

 private:
  void hand_out() {
    for (; !requests_.empty(); requests_.pop_front()) {
      const auto& [node, most] = requests_.front();
      if (!context_.is_member(node)) continue;
      auto batch = pending_.hand_out(most, node);
      if (!batch) return;
      context_.send(node, std::move(*batch));
    }
  }

  Context& context_;
  PendingJobs pending_;
  ResultCollector collector_{context_, pending_};
  std::deque<std::pair<std::string, std::size_t>> requests_;  ///< Each node and its batch's size.
};

class GroupConsumer final : public JobConsumer {
 public:
  explicit GroupConsumer(Context& context) : context_(context) {}

  void advance(const Demand& demand) override {
    // Answer a poll only if it comes from the lock holder that the store names.
    if (poll_ && poll_->second.token == context_.state.token) answer_poll();
    const bool wanted = demand.open && token_ != 0 && token_ == context_.state.token;
    for (; !wanted && !arrived_.empty(); arrived_.pop_front())
      settle(std::move(arrived_.front()), {});
    for (; wanted && requested_ + arrived_.size() < demand.idle_workers; ++requested_) {
      context_.send(reply_to_, BatchRequest{token_, demand.batch_size});
    }
  }

  std::optional<JobBatch> take(std::size_t /*batch_size*/) override {
    if (arrived_.empty() || token_ != context_.state.token) return std::nullopt;
    JobBatch batch = std::move(arrived_.front());
    arrived_.pop_front();
    return batch;
  }

  void settle(JobBatch batch, BatchResult result) override {
    context_.send(batch.reply_to, Results{batch.token, {{batch.id, std::move(result)}}});
    if (batch.token == token_) held_.erase(batch.id);
  }

  bool idle() const override { return arrived_.empty(); }

  void receive(const std::string& from, Body body) override {
    if (const auto* poll = std::get_if<Poll>(&body)) {
      poll_ = {from, *poll};
      if (poll->token == context_.state.token) return answer_poll();
      context_.state_stale = true;
    } else if (auto* batch = std::get_if<JobBatch>(&body); batch && batch->token == token_) {
      if (requested_ > 0) --requested_;
      batch->reply_to = from;
      held_.insert(batch->id);
      arrived_.push_back(std::move(*batch));
    }
  }

 private:
  void answer_poll() {
    const auto [from, poll] = *std::exchange(poll_, std::nullopt);
    if (poll.token != token_) {
      reply_to_ = from;
      token_ = poll.token;
      arrived_.clear();
      held_.clear();
    }
    requested_ = 0;
    context_.send(from, PollReply{token_, poll.next_batch, {held_.begin(), held_.end()}});
  }

  Context& context_;
  std::optional<std::pair<std::string, Poll>> poll_;  ///< An unanswered poll and its sender.
  std::string reply_to_;
  std::int64_t token_ = 0;
  std::size_t requested_ = 0;
  std::deque<JobBatch> arrived_;
  std::set<std::uint64_t> held_;  ///< The batches that have arrived, and whose result is not sent.
};

}  // namespace

QueueKind group_queue() {
  return {[](Context& context, std::int64_t token) -> std::unique_ptr<JobProducer> {
            return std::make_unique<GroupProducer>(context, token);
          },
          [](Context& context) -> std::unique_ptr<JobConsumer> {
            return std::make_unique<GroupConsumer>(context);
          }};
}

}  // namespace covey::agents
