// A sender and a receiver each have one connection, with one link to the queue.
#include <fmt/core.h>
#include <proton/engine.h>

#include <algorithm>
#include <deque>
#include <unordered_map>
#include <utility>

#include "agents/amqp/connection.h"
#include "agents/amqp/encoding.h"
#include "agents/queues/broker.h"

namespace covey::agents {
namespace {

class AmqpSender final : public BrokerSender, private AmqpConnection {
 public:
  AmqpSender(BrokerUrl url, bool durable, bool pooling)
      : AmqpConnection(std::move(url)), durable_(durable), pooling_(pooling) {
    open();
  }
  ~AmqpSender() override { close(); }
  AmqpSender(const AmqpSender&) = delete;
  AmqpSender& operator=(const AmqpSender&) = delete;

  std::string failure() override {
    const std::lock_guard lock(mutex_);
    return failure_;
  }

  Sent send(std::vector<std::string> bodies) override {
    const TimePoint start = Clock::now();
    std::unique_lock lock(mutex_);
    bodies_ = std::move(bodies);
    sent_ = accepted_ = 0;
    wake();
    const auto done = [&] { return failed() || (ready() && accepted_ == bodies_.size()); };
    while (!done()) {
      const std::size_t before = accepted_;
      if (!changed_.wait_for(lock, broker_patience, [&] { return accepted_ > before || done(); }))
        fail(fmt::format("no message was accepted for {} ms", broker_patience.count()));
    }
    // The next session would reuse this one's AMQP channel, and a late reply to this session's
    // close would then close the new one. So wait for that reply. RabbitMQ sometimes never sends
    // it, so wait only as long as the sending above took.
    const bool reusable = pooling_ || changed_.wait_for(lock, Clock::now() - start,
                                                        [&] { return sessions_ == 0 || failed(); });
    return {accepted_, reusable};
  }

 private:
  void on_delivery(pn_delivery_t* delivery) override {
    const std::uint64_t state = pn_delivery_remote_state(delivery);
    if (state == 0 || state == PN_RECEIVED) return;
    if (state == PN_ACCEPTED) {
      ++accepted_;
    } else {
      fail("a message was refused, as by a queue that is full");
    }
    pn_delivery_settle(delivery);
    if (!pooling_ && accepted_ == bodies_.size()) {
      pn_session_close(pn_link_session(std::exchange(link_, nullptr)));
    }
  }

  void serve(pn_connection_t* connection) override {
    if (sent_ == bodies_.size()) return;
    if (link_ == nullptr) link_ = attach(connection, true);
    const ProtonMessage message = make_message();
    for (; sent_ < bodies_.size() && pn_link_credit(link_) > 0; ++sent_) {
      const std::string& body = bodies_[sent_];
      pn_message_clear(message.get());
      pn_message_set_durable(message.get(), durable_);
      pn_message_set_inferred(message.get(), true);  // A data section: a JMS BytesMessage.
      pn_data_put_binary(pn_message_body(message.get()), pn_bytes(body.size(), body.data()));
      if (send_message(link_, message.get(), body.size(), ++tag_) == nullptr)
        return fail("a message could not be encoded");
    }
  }

  const bool durable_;
  const bool pooling_;
  pn_link_t* link_ = nullptr;
  std::vector<std::string> bodies_;
  std::size_t sent_ = 0;
  std::size_t accepted_ = 0;
  std::uint64_t tag_ = 0;
};

class AmqpReceiver final : public BrokerReceiver, private AmqpConnection {
 public:
  explicit AmqpReceiver(BrokerUrl url) : AmqpConnection(std::move(url)) { open(); }
  ~AmqpReceiver() override { close(); }
  AmqpReceiver(const AmqpReceiver&) = delete;
  AmqpReceiver& operator=(const AmqpReceiver&) = delete;

  std::string failure() override {
    const std::lock_guard lock(mutex_);
    if (!attached_ && Clock::now() > opened_ + broker_patience)
      fail(fmt::format("the queue was not opened within {} ms", broker_patience.count()));
    return failure_;
  }

  bool attached() override {
    const std::lock_guard lock(mutex_);
    return attached_ && !failed();
  }

  bool has_messages() override {
    const std::lock_guard lock(mutex_);
    return !arrived_.empty();
  }

  std::vector<Message> receive(std::size_t most, Duration patience) override {
    std::unique_lock lock(mutex_);
    wanted_ += most;
    wake();
    changed_.wait_for(lock, patience, [&] { return !arrived_.empty() || failed(); });
    wanted_ -= most;
    std::vector<Message> messages;
    for (; !failed() && !arrived_.empty() && messages.size() < most; arrived_.pop_front())
      messages.push_back(std::move(arrived_.front()));
    return messages;
  }

  void settle(std::uint64_t receipt, bool accept) override {
    const std::lock_guard lock(mutex_);
    if (verdicts_.empty()) wake();
    verdicts_.emplace_back(receipt, accept);
  }

 private:
  void on_delivery(pn_delivery_t* delivery) override {
    if (!pn_delivery_readable(delivery)) return;
    if (pn_delivery_aborted(delivery)) return pn_delivery_settle(delivery);
    if (pn_delivery_partial(delivery)) return;
    unsettled_[++last_receipt_] = delivery;
    Message& arrival = arrived_.emplace_back(Message{last_receipt_});
    const ProtonMessage message = read_message(delivery);
    if (!message) return;
    pn_data_t* body = pn_message_body(message.get());
    pn_data_rewind(body);
    if (pn_data_next(body)) arrival.body = text_at(body);
  }

  void serve(pn_connection_t* connection) override {
    if (link_ == nullptr) link_ = attach(connection, false);
    // A broker that refuses a link attaches it without a source, and then detaches it.
    attached_ = (pn_link_state(link_) & PN_REMOTE_ACTIVE) != 0 &&
                pn_terminus_get_address(pn_link_remote_source(link_)) != nullptr;
    for (const auto& [receipt, accept] : std::exchange(verdicts_, {})) {
      pn_delivery_t* delivery = unsettled_.extract(receipt).mapped();
      pn_delivery_update(delivery, accept ? PN_ACCEPTED : PN_RELEASED);
      pn_delivery_settle(delivery);
    }
    const std::size_t coming = arrived_.size() + std::max(pn_link_credit(link_), 0);
    if (wanted_ > coming) pn_link_flow(link_, static_cast<int>(wanted_ - coming));
  }

  pn_link_t* link_ = nullptr;
  const TimePoint opened_ = Clock::now();
  bool attached_ = false;
  std::size_t wanted_ = 0;
  std::deque<Message> arrived_;
  std::uint64_t last_receipt_ = 0;
  std::unordered_map<std::uint64_t, pn_delivery_t*> unsettled_;  ///< By receipt.
  std::vector<std::pair<std::uint64_t, bool>> verdicts_;
};

class AmqpBroker final : public Broker {
 public:
  std::shared_ptr<BrokerSender> sender(const BrokerUrl& url, bool durable, bool pooling) override {
    return std::make_shared<AmqpSender>(url, durable, pooling);
  }
  std::shared_ptr<BrokerReceiver> receiver(const BrokerUrl& url) override {
    return std::make_shared<AmqpReceiver>(url);
  }
};

}  // namespace

std::shared_ptr<Broker> amqp_broker() {
  return std::make_shared<AmqpBroker>();
}

}  // namespace covey::agents
