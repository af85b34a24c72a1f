#include "simulated_work/broker.h"

#include <algorithm>
#include <utility>

namespace covey::sim {
namespace {

/// Work runs at once in the simulator, so a receiver that finds nothing looks again this soon.
constexpr Duration empty_wait = std::chrono::milliseconds(20);
constexpr const char* broker_away = "the simulated broker is away";

}  // namespace

class BrokerQueue::Sender final : public agents::BrokerSender {
 public:
  explicit Sender(std::shared_ptr<BrokerQueue> queue)
      : queue_(std::move(queue)), outages_(queue_->up_ ? queue_->outages_ : -1) {}

  std::string failure() override {
    if (full_) return "the simulated queue is full";
    return queue_->outages_ == outages_ ? "" : broker_away;
  }

  Sent send(std::vector<std::string> bodies) override {
    Sent sent;
    for (std::string& body : bodies) {
      full_ = full_ || queue_->size() >= queue_->capacity;
      if (!failure().empty()) break;
      if (!queue_->discards) queue_->ready_.push_back({std::move(body)});
      ++queue_->accepted;
      ++sent.accepted;
    }
    return sent;
  }

 private:
  const std::shared_ptr<BrokerQueue> queue_;
  const int outages_;
  bool full_ = false;
};

class BrokerQueue::Receiver final : public agents::BrokerReceiver {
 public:
  Receiver(std::shared_ptr<BrokerQueue> queue, std::shared_ptr<Process> process,
           std::function<void(Duration)> wait)
      : queue_(std::move(queue)),
        outages_(queue_->up_ ? queue_->outages_ : -1),
        process_(std::move(process)),
        wait_(std::move(wait)) {}
  ~Receiver() override {
    queue_->requeue([&](std::uint64_t, const Delivery& one) { return one.receiver == this; });
  }
  Receiver(const Receiver&) = delete;
  Receiver& operator=(const Receiver&) = delete;

  std::string failure() override { return attached() ? "" : broker_away; }
  bool attached() override { return queue_->outages_ == outages_; }
  bool has_messages() override { return false; }

  std::vector<Message> receive(std::size_t most, Duration /*patience*/) override {
    queue_->requeue([](std::uint64_t, const Delivery& one) { return !one.process->alive; });
    std::vector<Message> messages;
    auto& ready = queue_->ready_;
    for (; attached() && !ready.empty() && messages.size() < most; ready.pop_front()) {
      queue_->most_deliveries = std::max(queue_->most_deliveries, ++ready.front().deliveries);
      messages.push_back({++queue_->last_receipt_, ready.front().body});
      queue_->unsettled_[queue_->last_receipt_] = {std::move(ready.front()), this, process_};
    }
    if (messages.empty()) wait_(empty_wait);
    return messages;
  }

  void settle(std::uint64_t receipt, bool accept) override {
    if (accept) queue_->unsettled_.erase(receipt);
    queue_->requeue([&](std::uint64_t other, const Delivery&) { return other == receipt; });
  }

 private:
  const std::shared_ptr<BrokerQueue> queue_;
  const int outages_;
  const std::shared_ptr<Process> process_;
  const std::function<void(Duration)> wait_;
};

class BrokerQueue::Client final : public agents::Broker {
 public:
  Client(std::shared_ptr<BrokerQueue> queue, std::shared_ptr<Process> process,
         std::function<void(Duration)> wait)
      : queue_(std::move(queue)), process_(std::move(process)), wait_(std::move(wait)) {}

  std::shared_ptr<agents::BrokerSender> sender(const agents::BrokerUrl& /*url*/, bool /*durable*/,
                                               bool /*pooling*/) override {
    return std::make_shared<Sender>(queue_);
  }
  std::shared_ptr<agents::BrokerReceiver> receiver(const agents::BrokerUrl& /*url*/) override {
    return std::make_shared<Receiver>(queue_, process_, wait_);
  }

 private:
  const std::shared_ptr<BrokerQueue> queue_;
  const std::shared_ptr<Process> process_;
  const std::function<void(Duration)> wait_;
};

std::shared_ptr<agents::Broker> BrokerQueue::client(std::shared_ptr<Process> process,
                                                    std::function<void(Duration)> wait) {
  return std::make_shared<Client>(shared_from_this(), std::move(process), std::move(wait));
}

void BrokerQueue::set_up(bool up) {
  if (!std::exchange(up_, up) || up) return;
  ++outages_;
  requeue([](std::uint64_t, const Delivery&) { return true; });
}

void BrokerQueue::requeue(const std::function<bool(std::uint64_t, const Delivery&)>& choice) {
  std::deque<Message> returned;
  std::erase_if(unsettled_, [&](const auto& entry) {
    const auto& [receipt, delivery] = entry;
    if (!choice(receipt, delivery)) return false;
    if (delivery.message.deliveries < delivery_limit) returned.push_back(delivery.message);
    return true;
  });
  ready_.insert(ready_.begin(), returned.begin(), returned.end());
}

}  // namespace covey::sim
