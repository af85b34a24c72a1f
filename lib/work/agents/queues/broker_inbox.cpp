#include "agents/queues/broker_inbox.h"

#include <fmt/core.h>

#include "agents/queues/get_jobs_message.h"
#include "agents/sql/sql_agent.h"
#include "config/text.h"

namespace covey::agents {
namespace {

constexpr Duration receive_patience = std::chrono::milliseconds(500);
/// Long enough for a node to learn that a pass has begun.
constexpr Duration unwanted_patience = std::chrono::seconds(1);
constexpr Duration empty_report_interval = std::chrono::seconds(1);

void report_criteria(const Context& context, const GetJobsMessage& message) {
  if (message.criteria.empty()) return;
  context.log(LogLevel::warning,
              fmt::format("the attributes of a getJobs message are ignored ({}); the pass uses the "
                          "agent's own parameters",
                          config::excerpt(config::join(message.criteria))));
}

}  // namespace

bool BrokerInbox::takes(bool open) const {
  return open && !stopped_ && context_.state.record.phase != Phase::idle;
}

void BrokerInbox::advance(bool open, std::size_t wanted) {
  if (stopped_ && context_.state.triggers > stopped_->ticket) stopped_.reset();
  if (stopped_ && context_.now() >= next_attempt_) {
    context_.send_to_lock_holder(*stopped_);
    next_attempt_ = context_.now() + reconnect_interval;
  }
  if (context_.state.record.phase != Phase::idle) listening_trouble_.clear();
  const bool taking = takes(open);
  const bool listening = !taking && listens();
  drop_stale(taking || listening);
  return_unwanted(taking || listening);
  if (!taking) claim_trouble_.clear();
  if (!calls_.idle() || !trigger_calls_.idle()) return;
  // The broker would still deliver the message that was asked for, which may now be a job.
  if (has_listened_ && !listening && !open) return disconnect();
  if ((!open && !listening) || stopped_ || context_.now() < next_attempt_) return;
  const bool ready = check_connection() && arrived_.empty();
  if (ready && taking && wanted > 0) return receive_jobs(wanted);
  if (ready && listening) receive_trigger();
  empty_since_ = context_.now();
}

/// Whether to read the queue between passes. A node without the lock reads only what the broker has
/// sent it unasked, once the store has shown that this is no job of a new pass.
bool BrokerInbox::listens() const {
  if (stopped_ || !listening_trouble_.empty()) return false;
  if (context_.awaits_trigger) return true;
  return context_.state.record.phase == Phase::idle && context_.state_time > unwanted_since_ &&
         receiver_ && receiver_->has_messages();
}

BrokerInbox::Arrival* BrokerInbox::front() {
  const bool current = !arrived_.empty() && arrived_.front().job.token == context_.state.token;
  return current ? &arrived_.front() : nullptr;
}

std::string BrokerInbox::trouble() const {
  if (stopped_) return stopped_->error;
  if (!listening_trouble_.empty()) return listening_trouble_;
  return broker_trouble_.empty() ? claim_trouble_ : broker_trouble_;
}

void BrokerInbox::settle(const Receipt& receipt, bool accept) {
  if (receipt.connection == connection_) receiver_->settle(receipt.number, accept);
}

/// Drops the jobs of earlier lock holders, since the present one fetches them again. A job that
/// arrived after the state was read may be from a later one.
void BrokerInbox::drop_stale(bool reading) {
  std::erase_if(arrived_, [&](const Arrival& arrival) {
    const bool stale = arrival.time <= context_.state_time;
    if (arrival.job.token == context_.state.token || (reading && !stale)) return false;
    settle(arrival.receipt, stale);
    return true;
  });
}

/// Closes the connection if messages keep waiting at a node that takes no jobs. Released ones would
/// be delivered here again until the broker dropped them, and RabbitMQ 3.10 fails on a request to
/// drain the link's credit.
void BrokerInbox::return_unwanted(bool reading) {
  if (reading || !calls_.idle() || !receiver_ || !receiver_->has_messages()) {
    unwanted_since_ = context_.now();
  } else if (context_.now() >= unwanted_since_ + unwanted_patience) {
    disconnect();
  }
}

/// Opens the connection if need be, and returns whether it works. This happens before any pass, so
/// that a wrong broker URL is reported at once.
bool BrokerInbox::check_connection() {
  std::string failure;
  try {
    if (!receiver_) receiver_ = context_.node.broker->receiver(url_);
    failure = receiver_->failure();
  } catch (const std::exception& error) {
    failure = error.what();
  }
  if (failure.empty()) {
    if (!broker_trouble_.empty() && receiver_->attached()) broker_trouble_.clear();
    return true;
  }
  context_.report(broker_trouble_, failure);
  disconnect();
  return false;
}

/// The broker queues again every message that has not been accepted.
void BrokerInbox::disconnect() {
  arrived_.clear();
  has_listened_ = false;
  ++connection_;
  close_off_loop(context_.host(), std::move(receiver_));
  next_attempt_ = context_.now() + reconnect_interval;
}

void BrokerInbox::receive_jobs(std::size_t most) {
  has_listened_ = false;
  auto work = [receiver = receiver_, most, sql = context_.sql, agent = context_.settings.id] {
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
      std::move(work),
      [this](const Received& received) {
        context_.report(claim_trouble_, received.error);
        if (received.claim_refused)
          context_.send_to_lock_holder(Abort{received.error, context_.state.record.passes});
        if (!received.error.empty()) next_attempt_ = context_.now() + reconnect_interval;
        const bool empty =
            received.messages.empty() && received.error.empty() && receiver_->attached();
        if (empty && context_.now() < empty_since_ + empty_report_interval) return;
        if (empty) context_.send_to_lock_holder(QueueEmpty{});
        empty_since_ = context_.now();
        take_messages(received);
      },
      runtime::AtStop::abandon);
}

/// The claim on the jobs' database is taken only once a message has come, so that an idle cluster
/// does not keep another from working there.
void BrokerInbox::receive_trigger() {
  has_listened_ = true;
  auto work = [receiver = receiver_, sql = context_.sql, agent = context_.settings.id] {
    Received received;
    try {
      received.messages = receiver->receive(1, receive_patience);
      if (sql && !received.messages.empty()) sql->claims().require(agent);
    } catch (const ClaimRefused& refusal) {
      received.error = refusal.what();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the pass will report it
    }
    return received;
  };
  calls_.execute(
      std::move(work),
      [this](const Received& received) {
        received.error.empty() ? take_messages(received) : stop_listening(received.error);
      },
      runtime::AtStop::abandon);
}

void BrokerInbox::take_messages(const Received& received) {
  std::vector<Receipt> triggers;
  for (const BrokerReceiver::Message& message : received.messages) {
    auto envelope = decode(message.body);
    JobBatch* job = envelope ? std::get_if<JobBatch>(&envelope->body) : nullptr;
    if (const auto request = job != nullptr ? std::nullopt : read_get_jobs_message(message.body)) {
      report_criteria(context_, *request);
      triggers.push_back({connection_, message.receipt});
      continue;
    }
    // Release 0.1 named no cluster, and its messages may still be queued.
    if (job == nullptr || envelope->agent != context_.settings.id ||
        (!job->cluster.empty() && job->cluster != context_.node.identity))
      return leave_foreign_message();
    // A cluster on a copy of the store has the same identity as the one that posted the job.
    if (!context_.has_seen_pass)
      return stop_listening("it holds jobs that no pass here has posted");
    if (job->token != context_.state.token) context_.state_stale = true;
    arrived_.push_back({std::move(*job), {connection_, message.receipt}, context_.now()});
  }
  if (!triggers.empty()) store_trigger(std::move(triggers));
}

/// The messages stay with the broker until their trigger is in the store, so that none is lost.
void BrokerInbox::store_trigger(std::vector<Receipt> receipts) {
  trigger_calls_.with_store(
      [id = context_.settings.id](store::Store& store) {
        store.ask_agent(id, {store::AgentRequest::Kind::trigger});
      },
      [this, receipts = std::move(receipts)] {
        for (const Receipt& receipt : receipts) accept(receipt);
        context_.log(LogLevel::info, "a getJobs message has triggered it");
        context_.send_to_all(StateChanged{});
      });
}

void BrokerInbox::stop_listening(const std::string& cause) {
  context_.report(listening_trouble_,
                  fmt::format("until the next pass, no getJobs message is read from the broker's "
                              "queue {}: {}",
                              url_.queue, cause));
  disconnect();
}

/// Reading the queue delays the consumers that a foreign message is meant for, and counts as a
/// delivery of it. So a pass that meets one stops the agent until an operator triggers it again.
void BrokerInbox::leave_foreign_message() {
  if (context_.state.record.phase == Phase::idle)
    return stop_listening("it holds messages that are not this agent's, which are left there");
  stopped_ = {.error = fmt::format(
                  "the broker's queue {0} holds messages that are not this agent's. They are left "
                  "there, and the agent has stopped; give agent.{1}.queue a queue of its own, or "
                  "take them out and run: covey agent trigger {1}",
                  url_.queue, context_.settings.id),
              .ticket = context_.state.triggers};
  context_.log(LogLevel::warning, stopped_->error);
  context_.send_to_lock_holder(*stopped_);
  disconnect();
}

}  // namespace covey::agents
