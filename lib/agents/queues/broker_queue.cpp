#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "agents/queues/amqp.h"
#include "agents/queues/window.h"

// Each job is one message. A worker reports to the lock holder over the cluster, and only then
// accepts the message, so the broker delivers again whatever a dead worker had.
namespace covey::agents {
namespace {

constexpr Duration reconnect_interval = std::chrono::milliseconds(500);
/// After a lost connection, this much silence shows that persistent messages were lost with it.
constexpr Duration persistence_doubt = std::chrono::minutes(1);

/// The lock holder's side.
class Producer {
 public:
  Producer(Context& context, BrokerUrl url, std::string identity)
      : context_(context), url_(std::move(url)), identity_(std::move(identity)) {}

  void begin(std::int64_t token) {
    const std::lock_guard lock(mutex_);
    window_.emplace(context_.settings, token);
    doubtful_before_ = 0;
  }

  void end() {
    sender_.reset();
    error_.clear();
    const std::lock_guard lock(mutex_);
    window_.reset();
  }

  void post(const Post& post) {
    std::unique_lock lock(mutex_);
    window_->add(post);
    lock.unlock();
    flush();
  }

  Backlog tend(bool hold) {
    if (!hold) flush();
    const std::lock_guard lock(mutex_);
    if (doubtful_before_ != 0 && Clock::now() > last_news_ + persistence_doubt) {
      recall(0, std::exchange(doubtful_before_, 0));
    }
    Backlog backlog = window_->tend(Clock::now());
    if (backlog.delayed < std::exchange(delayed_, backlog.delayed)) backlog.patience = {};
    backlog.running = 0;  // Those that wait in the broker cannot be told from those that run.
    if (backlog.pending > 0) backlog.error = error_;
    return backlog;
  }

  KeySet unfinished() {
    const std::lock_guard lock(mutex_);
    return window_->unfinished();
  }

  void on_results(const std::string& from, const Results& results) {
    const std::lock_guard lock(mutex_);
    if (!window_ || window_->token() != results.token) return;
    last_news_ = Clock::now();
    for (const auto& [lot, outcome] : results.lots) window_->settle(lot, outcome, from, last_news_);
    context_.bell->ring();
  }

 private:
  void recall(std::uint64_t first, std::uint64_t end) {
    window_->recall([&](auto lot, const std::string&) { return lot >= first && lot < end; });
  }

  /// Sends one bulk of the jobs that are not with the broker.
  void flush() {
    if (sender_ && !sender_->failure().empty()) disconnect();
    if (!sender_ && Clock::now() < next_connect_) return;
    std::unique_lock lock(mutex_);
    const std::uint64_t first = window_->next_lot();
    std::vector<std::string> bodies;
    while (bodies.size() < context_.settings.post_size) {
      auto lot = window_->hand_out(1, {});
      if (!lot) break;
      lot->holder = context_.node();
      lot->cluster = identity_;
      bodies.push_back(encode(context_.settings.id, std::move(*lot)));
    }
    lock.unlock();
    if (bodies.empty()) return;
    try {
      if (!sender_) connect();
      // At once, since only a connection shows that the broker has restarted.
      if (!sender_->send(std::move(bodies))) connect();
      error_.clear();
      context_.bell->ring();  // There may be more.
    } catch (const store::Unreachable&) {
      lock.lock();
      recall(first, window_->next_lot());
      lock.unlock();
      if (!sender_) throw;
      disconnect();
    }
  }

  void connect() { sender_.emplace(url_, context_.settings.persistent, context_.settings.pooling); }

  void disconnect() {
    error_ = sender_->failure();
    sender_.reset();
    next_connect_ = Clock::now() + reconnect_interval;
    const std::lock_guard lock(mutex_);
    if (!context_.settings.persistent) return recall(0, window_->next_lot());
    doubtful_before_ = window_->next_lot();
    last_news_ = Clock::now();
  }

  Context& context_;
  const BrokerUrl url_;
  const std::string identity_;
  std::optional<AmqpSender> sender_;
  TimePoint next_connect_;
  std::string error_;
  std::int64_t delayed_ = 0;

  std::mutex mutex_;
  std::optional<Window> window_;
  std::uint64_t doubtful_before_ = 0;
  TimePoint last_news_;
};

/// The workers' side.
class Consumer {
 public:
  Consumer(Context& context, Ledger& ledger, BrokerUrl url, std::string identity)
      : context_(context), ledger_(ledger), url_(std::move(url)), identity_(std::move(identity)) {}

  void set_open(bool open) {
    const std::lock_guard lock(mutex_);
    open_ = open;
    if (receiver_) receiver_->set_open(open);
    changed_.notify_all();
  }

  std::optional<Lot> take(std::size_t most, Duration patience) {
    Taken taken{connection(patience)};
    if (!taken.receiver) return {};
    if (most == 0) return stay_idle(*taken.receiver);
    taken.receiver->set_open(true);
    std::vector<Lot> posted;
    for (const auto& message : taken.receiver->receive(most, patience)) {
      taken.receipts.push_back(message.receipt);
      if (auto lot = own_lot(message.body)) posted.push_back(std::move(*lot));
    }
    if (posted.size() < taken.receipts.size()) {
      stop_consuming(taken);
      return {};
    }
    try {
      return gather(std::move(posted), taken);
    } catch (const Error&) {
      taken.receiver->settle(taken.receipts, false);
      throw;
    }
  }

  void settle(const Lot& lot, const Outcome& outcome) {
    std::unique_lock lock(mutex_);
    const Taken taken = taken_.at(lot.id);
    lock.unlock();
    Results results{lot.token};
    for (std::size_t i = 0; i < outcome.handled; ++i) results.lots.push_back({taken.lots[i], {1}});
    for (const Failure& failure : outcome.failures) {
      results.lots[failure.index].second.failures.push_back({0, failure.error});
    }
    if (outcome.handled > 0 && context_.request(lot.holder, results).status != Status::ok &&
        ledger_.load().token == lot.token) {
      throw store::Unreachable(fmt::format("no answer from {}, which has the lock", lot.holder));
    }
    taken.receiver->settle(std::span(taken.receipts).first(outcome.handled), true);
    taken.receiver->settle(std::span(taken.receipts).subspan(outcome.handled), false);
    lock.lock();
    taken_.erase(lot.id);
  }

 private:
  struct Taken {
    std::shared_ptr<AmqpReceiver> receiver;
    std::vector<pn_delivery_t*> receipts;
    std::vector<std::uint64_t> lots;  ///< The lock holder's number for each job.
  };

  /// The connection stays, so that a fault in the broker's URL shows before the first pass.
  static std::nullopt_t stay_idle(AmqpReceiver& receiver) {
    receiver.set_open(false);
    receiver.receive(0, {});
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    return std::nullopt;
  }

  /// Nothing for a message of another application, agent or cluster.
  std::optional<Lot> own_lot(const std::string& body) const {
    auto envelope = decode(body);
    Lot* lot = envelope ? std::get_if<Lot>(&envelope->body) : nullptr;
    if (lot == nullptr || envelope->agent != context_.settings.id) return {};
    // Release 0.1 named no cluster, and its messages may still be queued.
    if (!lot->cluster.empty() && lot->cluster != identity_) return {};
    return std::move(*lot);
  }

  /// Gives back all that has arrived, and disconnects.
  void stop_consuming(const Taken& taken) {
    taken.receiver->set_open(false);
    taken.receiver->settle(taken.receipts, false);
    const std::string error = fmt::format(
        "the broker's queue {0} holds messages that are not this agent's. They are left there, and "
        "the agent has stopped; give agent.{1}.queue a queue of its own, or take them out and run: "
        "covey agent trigger {1}",
        url_.queue, context_.settings.id);
    const std::lock_guard lock(mutex_);
    receiver_.reset();
    stopped_ = {.error = error, .ticket = ledger_.cached().triggers};
    throw_if_stopped();
  }

  /// Each look at the queue holds up its rightful consumers, so only an operator starts another.
  void throw_if_stopped() {
    const State state = ledger_.cached();
    if (stopped_ && state.triggers > stopped_->ticket) stopped_.reset();
    if (!stopped_) return;
    context_.object(state, *stopped_);
    throw ConfigError(stopped_->error);
  }

  /// Null while closed. A failure is thrown once, and the next call connects again.
  std::shared_ptr<AmqpReceiver> connection(Duration patience) {
    std::unique_lock lock(mutex_);
    if (!open_) changed_.wait_for(lock, patience);
    if (!open_) return nullptr;
    throw_if_stopped();
    if (!receiver_) receiver_ = std::make_shared<AmqpReceiver>(url_);
    return receiver_->failure().empty() ? receiver_ : std::exchange(receiver_, nullptr);
  }

  /// Drops what was posted under another lock than the present one, whose holder fetches it again.
  std::optional<Lot> gather(std::vector<Lot> posted, const Taken& all) {
    std::int64_t token = ledger_.cached().token;
    if (std::ranges::any_of(posted, [&](const Lot& one) { return one.token != token; })) {
      token = ledger_.load().token;
    }
    Lot lot{token};
    Taken kept{all.receiver};
    for (std::size_t i = 0; i < posted.size(); ++i) {
      if (posted[i].token != token) {
        all.receiver->settle({&all.receipts[i], 1}, true);
        continue;
      }
      lot.holder = posted[i].holder;
      lot.jobs.push_back(std::move(posted[i].jobs.front()));
      kept.receipts.push_back(all.receipts[i]);
      kept.lots.push_back(posted[i].id);
    }
    if (lot.jobs.empty()) return {};
    const std::lock_guard lock(mutex_);
    lot.id = ++last_id_;
    taken_[lot.id] = std::move(kept);
    return lot;
  }

  Context& context_;
  Ledger& ledger_;
  const BrokerUrl url_;
  const std::string identity_;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool open_ = false;
  std::optional<Objection> stopped_;  ///< By a foreign message.
  std::shared_ptr<AmqpReceiver> receiver_;
  std::map<std::uint64_t, Taken> taken_;
  std::uint64_t last_id_ = 0;
};

class BrokerQueue final : public Queue {
 public:
  BrokerQueue(Context& context, Ledger& ledger, const BrokerUrl& url, const std::string& identity)
      : context_(context),
        producer_(context, url, identity),
        consumer_(context, ledger, url, identity) {}

  void begin(std::int64_t token) override { producer_.begin(token); }
  void end() override { producer_.end(); }
  void post(const Post& post) override { producer_.post(post); }
  Backlog tend(bool hold) override { return producer_.tend(hold); }
  KeySet unfinished() override { return producer_.unfinished(); }

  void set_open(bool open) override { consumer_.set_open(open); }
  std::optional<Lot> take(std::size_t most, Duration patience) override {
    return consumer_.take(most, patience);
  }
  void settle(const Lot& lot, const Outcome& outcome) override { consumer_.settle(lot, outcome); }

  void receive(const std::string& from, Body body, const ReplyTo& reply_to) override {
    const auto* results = std::get_if<Results>(&body);
    if (results == nullptr || !reply_to) return;
    producer_.on_results(from, *results);
    context_.cluster.reply(reply_to, "");
  }

 private:
  Context& context_;
  Producer producer_;
  Consumer consumer_;
};

}  // namespace

std::unique_ptr<Queue> make_broker_queue(Context& context, Ledger& ledger,
                                         const std::string& identity) {
  BrokerUrl url = BrokerUrl::parse(context.settings.queue);
  if (url.queue.empty()) url.queue = fmt::format("covey.{}.{}", identity, context.settings.id);
  return std::make_unique<BrokerQueue>(context, ledger, url, identity);
}

}  // namespace covey::agents
