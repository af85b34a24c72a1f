// The lock holder's side of a broker's queue: it posts the jobs, grants them to the nodes that have
// received them, and posts again those that the broker has lost.
#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "agents/queues/broker_queue.h"
#include "agents/queues/result_collector.h"

namespace covey::agents {
namespace {

/// How long a job may stay in the broker after it should have reached a node.
constexpr Duration delivery_patience = std::chrono::seconds(2);
constexpr int most_probe_doublings = 5;

class BrokerProducer final : public JobProducer {
 public:
  BrokerProducer(Context& context, std::int64_t token)
      : context_(context),
        url_(queue_url(context)),
        pending_(context.settings, token, [&context] { return context.wall_time(); }) {}
  ~BrokerProducer() override { close_off_loop(context_.host(), std::move(slot_)); }
  BrokerProducer(const BrokerProducer&) = delete;
  BrokerProducer& operator=(const BrokerProducer&) = delete;

  void post(Post post, runtime::Action done) override {
    pending_.add(std::move(post));
    posted_ = std::move(done);
    send_more();
  }

  std::optional<QueueReport> advance(bool hold) override {
    collector_.advance();
    // A request that is not answered now comes again.
    for (const auto& [node, request] : std::exchange(requests_, {})) {
      if (!hold && context_.state_is_fresh() && context_.is_member(node)) grant(node, request);
    }
    if (!hold && context_.now() >= next_check_) recall_overtaken();
    if (!hold || posted_) send_more();
    QueueReport report = pending_.advance(context_.now());
    if (report.pending > 0) report.error = error_.empty() ? undelivered_ : error_;
    return report;
  }

  void list_unfinished(std::function<void(Keys)> done) override { done(pending_.unfinished()); }

  void receive(const std::string& from, const Body& body) override {
    const auto* request = std::get_if<RunRequest>(&body);
    if (request && request->token == pending_.token()) requests_.emplace_back(from, *request);
    if (std::holds_alternative<Leaving>(body))
      std::erase_if(requests_, [&](const auto& one) { return one.first == from; });
    if (std::holds_alternative<QueueEmpty>(body)) probe(from);
    collector_.receive(from, body);
  }

 private:
  /// Shared with the worker that sends, so that the last to let go of it is always a worker.
  struct Slot {
    std::shared_ptr<BrokerSender> sender;
  };
  struct Outcome {
    std::size_t accepted = 0;
    std::string error;
  };

  void grant(const std::string& node, const RunRequest& request) {
    RunGrant grant{request.number};
    for (const std::uint64_t batch : request.batches) {
      if (pending_.assign(batch, node)) grant.batches.push_back(batch);
      last_delivered_ = std::max(last_delivered_, batch);
    }
    std::ranges::sort(grant.batches);
    context_.send(node, std::move(grant));
    last_activity_ = context_.now();
    probes_ = 0;
    undelivered_.clear();
  }

  /// Takes back the jobs in this range of batches that no node has asked to run.
  std::size_t recall(std::uint64_t first, std::uint64_t end) {
    return pending_.recall([&](std::uint64_t batch, const std::string& node) {
      return node.empty() && batch >= first && batch < end;
    });
  }

  /// A queue delivers in order. So a job is missing if a later one arrived a while ago, as when the
  /// queue was purged, dropped the message, or gave it to a node that is busy or frozen.
  void recall_overtaken() {
    next_check_ = context_.now() + delivery_patience;
    const std::size_t count = recall(0, std::exchange(overtaken_before_, last_delivered_));
    if (count == 0) return;
    context_.log(LogLevel::info,
                 fmt::format("{} jobs have not come from the broker to an idle worker, and are "
                             "posted again",
                             count));
  }

  /// A node finds the queue empty. If it should hold jobs, the oldest is posted again, and its
  /// arrival shows that the others are missing. Posting them all would flood a queue that is slow.
  void probe(const std::string& node) {
    const Duration patience = delivery_patience * (1 << std::min(probes_, most_probe_doublings));
    if (!calls_.idle() || context_.now() < last_activity_ + patience) return;
    bool found = false;
    pending_.recall([&](std::uint64_t, const std::string& owner) {
      return owner.empty() && !std::exchange(found, true);
    });
    last_activity_ = context_.now();
    if (!found || ++probes_ < 2) return;
    undelivered_ = fmt::format(
        "the jobs that {} posts to the broker's queue {} do not reach {}; check that both name the "
        "same queue, and that nothing else reads it",
        context_.name(), url_.queue, node);
  }

  /// Sends up to `post_size` of the jobs that the broker does not have yet. A post is done when no
  /// job is left to send, or the broker is unreachable.
  void send_more() {
    if (!calls_.idle()) return;
    if (slot_->sender && !slot_->sender->failure().empty())
      lose_connection(slot_->sender->failure());
    const bool may_send = context_.now() >= next_connect_;
    const std::uint64_t first = pending_.next_batch();
    std::vector<std::string> bodies;
    while (may_send && bodies.size() < context_.settings.post_size) {
      auto batch = pending_.hand_out(1, {});
      if (!batch) break;
      batch->reply_to = context_.name();
      batch->cluster = context_.node.identity;
      bodies.push_back(encode(context_.settings.id, std::move(*batch)));
    }
    // With nothing to send it still connects, to learn that an outage has ended.
    if (!bodies.empty() || (may_send && !error_.empty())) return send(std::move(bodies), first);
    if (posted_) std::exchange(posted_, {})();
  }

  void send(std::vector<std::string> bodies, std::uint64_t first) {
    auto work = [slot = slot_, bodies = std::move(bodies), broker = context_.node.broker,
                 url = url_, durable = context_.settings.persistent,
                 pooling = context_.settings.pooling]() mutable {
      Outcome outcome;
      try {
        if (!slot->sender) slot->sender = broker->sender(url, durable, pooling);
        const BrokerSender::Sent sent = slot->sender->send(std::move(bodies));
        outcome = {sent.accepted, slot->sender->failure()};
        if (!sent.reusable) slot->sender.reset();
      } catch (const std::exception& error) {
        outcome.error = error.what();
      }
      return outcome;
    };
    calls_.execute(
        std::move(work),
        [this, first](Outcome outcome) {
          last_activity_ = context_.now();
          error_.clear();
          if (outcome.error.empty()) return;
          recall(first + outcome.accepted, pending_.next_batch());
          lose_connection(std::move(outcome.error));
        },
        runtime::AtStop::abandon);
  }

  void lose_connection(std::string error) {
    error_ = std::move(error);
    close_off_loop(context_.host(), std::move(slot_->sender));
    next_connect_ = context_.now() + reconnect_interval;
  }

  Context& context_;
  const BrokerUrl url_;
  PendingJobs pending_;
  ResultCollector collector_{context_, pending_};
  runtime::Calls calls_ = context_.calls();
  std::shared_ptr<Slot> slot_ = std::make_shared<Slot>();
  runtime::Action posted_;
  TimePoint next_connect_;
  std::string error_;
  std::vector<std::pair<std::string, RunRequest>> requests_;

  std::uint64_t last_delivered_ = 0;    ///< The highest batch that a node has asked to run.
  std::uint64_t overtaken_before_ = 0;  ///< What that was at the last check.
  TimePoint next_check_;
  TimePoint last_activity_;  ///< When a job was last sent or requested.
  int probes_ = 0;           ///< Since a job was last requested.
  std::string undelivered_;  ///< The error to show while not even the probes arrive.
};

}  // namespace

std::unique_ptr<JobProducer> broker_producer(Context& context, std::int64_t token) {
  return std::make_unique<BrokerProducer>(context, token);
}

}  // namespace covey::agents
