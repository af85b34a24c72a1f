// Each job is one message in a broker. A worker's node sends the result to the lock holder, and
// accepts the message only once that has arrived, so the broker delivers again whatever a dead node
// had. Every call on a connection blocks, closing it too, and so runs on a worker thread.
#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "agents/queues/amqp.h"
#include "agents/queues/pending_jobs.h"
#include "agents/sql/sql_agent.h"

namespace covey::agents {
namespace {

using runtime::AtStop;

constexpr Duration reconnect_interval = std::chrono::milliseconds(500);
constexpr Duration receive_patience = std::chrono::milliseconds(500);
constexpr Duration resend_interval = std::chrono::milliseconds(500);
/// If no result arrives for this long after a lost connection, the persistent messages count as
/// lost and are posted again.
constexpr Duration persistence_doubt = std::chrono::minutes(1);

BrokerUrl queue_url(const Context& context) {
  BrokerUrl url = BrokerUrl::parse(context.settings.queue);
  if (url.queue.empty())
    url.queue = fmt::format("covey.{}.{}", context.node.identity, context.settings.id);
  return url;
}

void close_off_loop(runtime::Host& host, std::shared_ptr<void> connection) {
  if (connection)
    host.execute([last = std::move(connection)]() mutable { last.reset(); }, [] {},
                 AtStop::abandon);
}

class BrokerProducer final : public JobProducer {
 public:
  BrokerProducer(Context& context, std::int64_t token)
      : context_(context),
        url_(queue_url(context)),
        pending_(context.settings, token, [&context] { return context.wall_time(); }) {}
  ~BrokerProducer() override { close_off_loop(context_.host(), std::move(sender_)); }
  BrokerProducer(const BrokerProducer&) = delete;
  BrokerProducer& operator=(const BrokerProducer&) = delete;

  void post(Post post, runtime::Action done) override {
    pending_.add(std::move(post));
    posted_ = std::move(done);
    send_more();
  }

  std::optional<QueueReport> advance(bool hold) override {
    if (doubtful_before_ != 0 && context_.now() > last_result_ + persistence_doubt) {
      take_back(0, std::exchange(doubtful_before_, 0));
    }
    if (!hold || posted_) send_more();
    QueueReport report = pending_.advance(context_.now());
    report.running = 0;  // Jobs that wait in the broker cannot be told from those that run.
    if (report.pending > 0) report.error = error_;
    return report;
  }

  void list_unfinished(std::function<void(KeySet)> done) override { done(pending_.unfinished()); }

  void receive(const std::string& from, const Body& body) override {
    const auto* results = std::get_if<Results>(&body);
    if (results == nullptr || results->token != pending_.token()) return;
    last_result_ = context_.now();
    for (const auto& [batch, result] : results->batches)
      pending_.settle(batch, result, from, last_result_);
    context_.send(from, Receipt{results->receipt});
  }

 private:
  /// Sends up to `post_size` of the jobs that the broker does not have yet. A post is done when no
  /// job is left to send, or the broker is unreachable.
  void send_more() {
    if (!calls_.idle()) return;
    if (*sender_ && !(*sender_)->failure().empty()) lose_connection((*sender_)->failure());
    const std::uint64_t first = pending_.next_batch();
    std::vector<std::string> bodies;
    while (context_.now() >= next_connect_ && bodies.size() < context_.settings.post_size) {
      auto batch = pending_.hand_out(1, {});
      if (!batch) break;
      batch->reply_to = context_.name();
      batch->cluster = context_.node.identity;
      bodies.push_back(encode(context_.settings.id, std::move(*batch)));
    }
    if (!bodies.empty()) return send(std::move(bodies), first);
    if (posted_) std::exchange(posted_, {})();
  }

  void send(std::vector<std::string> bodies, std::uint64_t first) {
    auto work = [slot = sender_, bodies = std::move(bodies), url = url_,
                 durable = context_.settings.persistent,
                 pooling = context_.settings.pooling]() mutable {
      std::shared_ptr<AmqpSender>& sender = *slot;
      try {
        if (!sender) sender = std::make_shared<AmqpSender>(url, durable, pooling);
        // Open the next connection at once, since only an open one reveals a restart of the broker.
        if (!sender->send(std::move(bodies)))
          sender = std::make_shared<AmqpSender>(url, durable, pooling);
        return std::string();
      } catch (const std::exception& error) {
        return std::string(error.what());
      }
    };
    calls_.execute(
        std::move(work),
        [this, first](std::string error) {
          error_.clear();
          if (error.empty()) return;
          take_back(first, pending_.next_batch());
          lose_connection(std::move(error));
        },
        AtStop::abandon);
  }

  void lose_connection(std::string error) {
    error_ = std::move(error);
    close_off_loop(context_.host(), std::move(*sender_));
    next_connect_ = context_.now() + reconnect_interval;
    if (!context_.settings.persistent) return take_back(0, pending_.next_batch());
    doubtful_before_ = pending_.next_batch();
    last_result_ = context_.now();
  }

  void take_back(std::uint64_t first, std::uint64_t end) {
    pending_.recall(
        [&](std::uint64_t batch, const std::string&) { return batch >= first && batch < end; });
  }

  Context& context_;
  const BrokerUrl url_;
  PendingJobs pending_;
  runtime::Calls calls_ = context_.calls();
  /// Shared with the worker that sends, so that it closes the connection if it is the last to end.
  std::shared_ptr<std::shared_ptr<AmqpSender>> sender_ =
      std::make_shared<std::shared_ptr<AmqpSender>>();
  runtime::Action posted_;
  TimePoint next_connect_;
  std::string error_;
  /// Batches with a lower id were unfinished when a connection broke, and may be lost.
  std::uint64_t doubtful_before_ = 0;
  TimePoint last_result_;
};

class BrokerConsumer final : public JobConsumer {
 public:
  explicit BrokerConsumer(Context& context) : context_(context), url_(queue_url(context)) {}

  void advance(const Demand& demand) override {
    resend_results();
    if (stopped_ && context_.state.triggers > stopped_->ticket) stopped_.reset();
    if (stopped_ && context_.now() >= next_attempt_) {
      context_.send_to_lock_holder(*stopped_);
      next_attempt_ = context_.now() + resend_interval;
    }
    // An idle cluster, such as one on a copy of the store, must leave the messages alone.
    const bool takes = demand.open && !stopped_ && context_.state.record.phase != Phase::idle;
    if (receiver_ && std::exchange(takes_, takes) != takes) receiver_->set_open(takes);
    for (; !takes && !arrived_.empty(); arrived_.pop_front())
      arrived_.front().message.settle(false);
    drop_stale();
    if (!demand.open || stopped_ || !calls_.idle() || context_.now() < next_attempt_ ||
        !check_connection())
      return;
    const std::size_t workers =
        demand.idle_workers - std::min(demand.idle_workers, unconfirmed_.size());
    if (takes_ && workers > 0 && arrived_.empty()) receive_messages(workers * demand.batch_size);
  }

  std::optional<JobBatch> take(std::size_t batch_size) override {
    JobBatch batch{context_.state.token, last_id_ + 1};
    for (; batch.jobs.size() < batch_size && !arrived_.empty() &&
           arrived_.front().job.token == batch.token;
         arrived_.pop_front()) {
      Arrival& arrival = arrived_.front();
      batch.reply_to = arrival.job.reply_to;
      batch.jobs.push_back(std::move(arrival.job.jobs.front()));
      taken_[batch.id].emplace_back(arrival.job.id, std::move(arrival.message));
    }
    if (batch.jobs.empty()) return std::nullopt;
    ++last_id_;
    return batch;
  }

  void settle(JobBatch batch, BatchResult result) override {
    Unconfirmed entry{
        batch.reply_to, {batch.token, {}, batch.id}, context_.now() + resend_interval};
    auto taken = std::move(taken_.extract(batch.id).mapped());
    for (std::size_t i = 0; i < taken.size(); ++i) {
      if (i >= result.handled) {
        taken[i].second.settle(false);
        continue;
      }
      entry.results.batches.push_back({taken[i].first, {1}});
      entry.messages.push_back(std::move(taken[i].second));
    }
    for (const JobFailure& failure : result.failures)
      entry.results.batches[failure.index].second.failures.push_back({0, failure.error});
    if (result.handled == 0) return;
    context_.send(entry.reply_to, entry.results);
    unconfirmed_.emplace(batch.id, std::move(entry));
  }

  bool idle() const override { return unconfirmed_.empty() && arrived_.empty() && calls_.idle(); }

  void receive(const std::string& /*from*/, Body body) override {
    const auto* receipt = std::get_if<Receipt>(&body);
    if (receipt == nullptr || !unconfirmed_.contains(receipt->number)) return;
    for (const Message& message : unconfirmed_.at(receipt->number).messages) message.settle(true);
    unconfirmed_.erase(receipt->number);
  }

  std::string trouble() const override { return stopped_ ? stopped_->error : trouble_; }

 private:
  /// A delivery that has yet to be accepted or given back.
  struct Message {
    std::shared_ptr<AmqpReceiver> receiver;
    pn_delivery_t* delivery = nullptr;

    void settle(bool accept) const { receiver->settle({&delivery, 1}, accept); }
  };
  struct Arrival {
    JobBatch job;
    Message message;
    TimePoint time;
  };
  /// Results that the lock holder has not confirmed.
  struct Unconfirmed {
    std::string reply_to;
    Results results;
    TimePoint next_resend;
    std::vector<Message> messages{};
  };
  struct Received {
    std::vector<AmqpReceiver::Message> messages;
    std::string error;
    bool claim_refused = false;
  };

  /// Opens the connection if need be, and returns whether it works. This happens before any pass,
  /// so that a wrong broker URL is reported at once.
  bool check_connection() {
    try {
      if (!receiver_) {
        receiver_ = std::make_shared<AmqpReceiver>(url_);
        receiver_->set_open(takes_ = false);
      }
      if (receiver_->failure().empty()) return true;
      context_.report(trouble_, receiver_->failure());
    } catch (const std::exception& error) {
      context_.report(trouble_, error.what());
    }
    close_off_loop(context_.host(), std::move(receiver_));
    next_attempt_ = context_.now() + reconnect_interval;
    return false;
  }

  void receive_messages(std::size_t most) {
    const auto work = [receiver = receiver_, most, sql = context_.sql,
                       agent = context_.settings.id] {
      try {
        // Receiving may drop a message, so the claim on the jobs' database must be taken first.
        if (sql) sql->claims().require(agent);
        return Received{receiver->receive(most, receive_patience)};
      } catch (const ClaimRefused& refusal) {
        return Received{{}, refusal.what(), true};
      } catch (const std::exception& error) {
        return Received{{}, error.what()};
      }
    };
    calls_.execute(
        work,
        [this](const Received& received) {
          context_.report(trouble_, received.error);
          if (received.claim_refused)
            context_.send_to_lock_holder(Abort{received.error, context_.state.record.passes});
          if (!received.error.empty()) next_attempt_ = context_.now() + reconnect_interval;
          for (const auto& message : received.messages) take_message(message);
          if (stopped_) stop_consuming();
        },
        AtStop::abandon);
  }

  void take_message(const AmqpReceiver::Message& received) {
    const Message message{receiver_, received.receipt};
    auto envelope = decode(received.body);
    JobBatch* job = envelope ? std::get_if<JobBatch>(&envelope->body) : nullptr;
    // Release 0.1 named no cluster, and its messages may still be queued.
    if (job != nullptr && envelope->agent == context_.settings.id &&
        (job->cluster.empty() || job->cluster == context_.node.identity)) {
      if (job->token != context_.state.token) context_.state_stale = true;
      return arrived_.push_back({std::move(*job), message, context_.now()});
    }
    foreign_.push_back(message);
    // Reading the queue delays the consumers that the message is meant for. So the agent stops
    // reading until an operator triggers it again.
    stopped_ = {.error = fmt::format("the broker's queue {0} holds messages that are not this "
                                     "agent's. They are left there, and "
                                     "the agent has stopped; give agent.{1}.queue a queue of its "
                                     "own, or take them out and run: "
                                     "covey agent trigger {1}",
                                     url_.queue, context_.settings.id),
                .ticket = context_.state.triggers};
  }

  void stop_consuming() {
    context_.log(LogLevel::warning, stopped_->error);
    receiver_->set_open(takes_ = false);
    for (const Message& message : std::exchange(foreign_, {})) message.settle(false);
    for (const Arrival& arrival : std::exchange(arrived_, {})) arrival.message.settle(false);
    close_off_loop(context_.host(), std::move(receiver_));
  }

  /// Drops the jobs that were posted under another fencing token. The present lock holder
  /// fetches them again.
  void drop_stale() {
    std::erase_if(arrived_, [&](const Arrival& arrival) {
      const bool stale =
          arrival.job.token != context_.state.token && arrival.time <= context_.state_time;
      if (stale) arrival.message.settle(true);
      return stale;
    });
  }

  void resend_results() {
    for (auto at = unconfirmed_.begin(); at != unconfirmed_.end();) {
      auto& [number, entry] = *at++;
      if (entry.results.token != context_.state.token) {
        receive({}, Receipt{number});
      } else if (context_.now() >= entry.next_resend) {
        entry.next_resend = context_.now() + resend_interval;
        context_.send(entry.reply_to, entry.results);
      }
    }
  }

  Context& context_;
  const BrokerUrl url_;
  runtime::Calls calls_ = context_.calls();
  std::shared_ptr<AmqpReceiver> receiver_;
  bool takes_ = false;  ///< The value last passed to the receiver's `set_open`.
  TimePoint next_attempt_;
  std::string trouble_;
  std::optional<Abort> stopped_;  ///< Set once a message that is not this agent's has been seen.
  std::vector<Message> foreign_;
  std::deque<Arrival> arrived_;
  /// For each batch that a worker has: the lock holder's number for each job, and its message.
  std::map<std::uint64_t, std::vector<std::pair<std::uint64_t, Message>>> taken_;
  std::map<std::uint64_t, Unconfirmed> unconfirmed_;
  std::uint64_t last_id_ = 0;
};

}  // namespace

QueueKind broker_queue() {
  return {[](Context& context, std::int64_t token) -> std::unique_ptr<JobProducer> {
            return std::make_unique<BrokerProducer>(context, token);
          },
          [](Context& context) -> std::unique_ptr<JobConsumer> {
            return std::make_unique<BrokerConsumer>(context);
          }};
}

}  // namespace covey::agents
