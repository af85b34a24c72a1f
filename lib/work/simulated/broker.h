#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "agents/queues/broker.h"
#include "simulated/timeline.h"

namespace covey::sim {

/// A broker with one queue. Like a quorum queue of RabbitMQ 4, it drops a message that has been
/// delivered too often.
class BrokerQueue : public std::enable_shared_from_this<BrokerQueue> {
 public:
  /// Returns the broker as one node reaches it. `wait` lets time pass in that node's running work.
  std::shared_ptr<agents::Broker> client(std::shared_ptr<Process> process,
                                         std::function<void(Duration)> wait);

  /// Adds a message of another application.
  void post(std::string body) { ready_.push_back({std::move(body)}); }
  /// Drops the messages that have not been delivered.
  void purge() { ready_.clear(); }
  /// Going down breaks every connection. The messages are kept.
  void set_up(bool up);
  bool up() const { return up_; }
  std::size_t size() const { return ready_.size(); }

  int delivery_limit = 20;
  std::size_t capacity = SIZE_MAX;  ///< A full queue refuses further messages.
  bool discards = false;            ///< It drops what it accepts, as if that went to another queue.
  std::size_t accepted = 0;
  int most_deliveries = 0;  ///< Of any one message so far.

 private:
  class Client;
  class Sender;
  class Receiver;

  struct Message {
    std::string body;
    int deliveries = 0;
  };
  struct Delivery {
    Message message;
    const Receiver* receiver = nullptr;
    std::shared_ptr<Process> process;
  };

  void requeue(const std::function<bool(std::uint64_t receipt, const Delivery&)>& choice);

  bool up_ = true;
  int outages_ = 0;
  std::deque<Message> ready_;
  std::map<std::uint64_t, Delivery> unsettled_;  ///< By receipt.
  std::uint64_t last_receipt_ = 0;
};

}  // namespace covey::sim
