#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "agents/queues/broker_url.h"
#include "covey/clock.h"

// The broker's queue reaches its broker only through these interfaces, so that the simulator can
// take its place. They are thread-safe. `send`, `receive` and the destructors may block. A
// connection that has failed stays so, and must be replaced.
namespace covey::agents {

class BrokerSender {
 public:
  struct Sent {
    std::size_t accepted = 0;  ///< How many messages the broker has taken.
    bool reusable = true;      ///< If false, the connection must be replaced though it works.
  };

  virtual ~BrokerSender() = default;

  /// Returns why the connection failed, or an empty text while it works.
  virtual std::string failure() = 0;
  /// Returns once the connection is open and the broker has accepted every message, or the
  /// connection has failed. Only one call may run at a time.
  virtual Sent send(std::vector<std::string> bodies) = 0;
};

class BrokerReceiver {
 public:
  struct Message {
    std::uint64_t receipt = 0;
    std::string body;  ///< Empty unless it is binary or text.
  };

  virtual ~BrokerReceiver() = default;

  /// Returns why the connection failed, or an empty text while it works.
  virtual std::string failure() = 0;
  /// Whether the broker has agreed to deliver from the queue.
  virtual bool attached() = 0;
  /// Whether messages wait to be received. The broker may deliver as many as were once asked for,
  /// long after that call has returned.
  virtual bool has_messages() = 0;
  /// Returns nothing if the patience runs out, or the connection fails.
  virtual std::vector<Message> receive(std::size_t most, Duration patience) = 0;
  /// Call this once for each message. One that is not accepted is queued again.
  virtual void settle(std::uint64_t receipt, bool accept) = 0;
};

/// Opens connections without waiting for them. Throws `store::Unreachable` if it cannot try.
class Broker {
 public:
  virtual ~Broker() = default;

  /// Without `pooling`, every `send` opens and closes a session.
  virtual std::shared_ptr<BrokerSender> sender(const BrokerUrl& url, bool durable,
                                               bool pooling) = 0;
  virtual std::shared_ptr<BrokerReceiver> receiver(const BrokerUrl& url) = 0;
};

/// Real brokers, which speak AMQP 1.0.
std::shared_ptr<Broker> amqp_broker();

}  // namespace covey::agents
