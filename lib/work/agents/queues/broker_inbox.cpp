#include "agents/queues/broker_inbox.h"

#include <fmt/core.h>

#include "agents/sql/sql_agent.h"

namespace covey::agents {
namespace {

constexpr Duration receive_patience = std::chrono::milliseconds(500);
/// Long enough for a node to learn that a pass has begun.
constexpr Duration unwanted_patience = std::chrono::seconds(1);
constexpr Duration empty_report_interval = std::chrono::seconds(1);

}  // namespace

// An idle cluster, such as one on a copy of the store, must leave the messages alone.
bool BrokerInbox::takes(bool open) const {
  return open && !stopped_ && context_.state.record.phase != Phase::idle;
}

void BrokerInbox::advance(bool open, std::size_t wanted) {
  if (stopped_ && context_.state.triggers > stopped_->ticket) stopped_.reset();
  if (stopped_ && context_.now() >= next_attempt_) {
    context_.send_to_lock_holder(*stopped_);
    next_attempt_ = context_.now() + reconnect_interval;
  }
  const bool taking = takes(open);
  drop_stale(taking);
  return_unwanted(taking);
  if (!taking) claim_trouble_.clear();
  if (!open || stopped_ || !calls_.idle() || context_.now() < next_attempt_) return;
  if (check_connection() && taking && wanted > 0 && arrived_.empty()) return receive(wanted);
  empty_since_ = context_.now();
}

BrokerInbox::Arrival* BrokerInbox::front() {
  const bool current = !arrived_.empty() && arrived_.front().job.token == context_.state.token;
  return current ? &arrived_.front() : nullptr;
}

std::string BrokerInbox::trouble() const {
  if (stopped_) return stopped_->error;
  return broker_trouble_.empty() ? claim_trouble_ : broker_trouble_;
}

void BrokerInbox::settle(const Receipt& receipt, bool accept) {
  if (receipt.connection == connection_) receiver_->settle(receipt.number, accept);
}

/// Drops the jobs of earlier lock holders, since the present one fetches them again. A job that
/// arrived after the state was read may be from a later one.
void BrokerInbox::drop_stale(bool open) {
  std::erase_if(arrived_, [&](const Arrival& arrival) {
    const bool stale = arrival.time <= context_.state_time;
    if (arrival.job.token == context_.state.token || (open && !stale)) return false;
    settle(arrival.receipt, stale);
    return true;
  });
}

/// Closes the connection if messages keep waiting at a node that takes no jobs. Released ones would
/// be delivered here again until the broker dropped them, and RabbitMQ 3.10 fails on a request to
/// drain the link's credit.
void BrokerInbox::return_unwanted(bool taking) {
  if (taking || !calls_.idle() || !receiver_ || !receiver_->has_messages()) {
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
  ++connection_;
  close_off_loop(context_.host(), std::move(receiver_));
  next_attempt_ = context_.now() + reconnect_interval;
}

void BrokerInbox::receive(std::size_t most) {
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

void BrokerInbox::take_messages(const Received& received) {
  for (const BrokerReceiver::Message& message : received.messages) {
    auto envelope = decode(message.body);
    JobBatch* job = envelope ? std::get_if<JobBatch>(&envelope->body) : nullptr;
    // Release 0.1 named no cluster, and its messages may still be queued.
    if (job == nullptr || envelope->agent != context_.settings.id ||
        (!job->cluster.empty() && job->cluster != context_.node.identity))
      return stop_consuming();
    if (job->token != context_.state.token) context_.state_stale = true;
    arrived_.push_back({std::move(*job), {connection_, message.receipt}, context_.now()});
  }
}

/// Reading the queue delays the consumers that a foreign message is meant for, and counts as a
/// delivery of it. So the agent stops reading until an operator triggers it again.
void BrokerInbox::stop_consuming() {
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
