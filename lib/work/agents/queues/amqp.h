#pragma once

#include <proton/types.h>

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "agents/queues/broker_url.h"
#include "covey/clock.h"

struct pn_event_t;

// Blocking calls over Qpid Proton. They are thread-safe, and throw `store::Unreachable` from the
// moment that their connection fails: replace it then.
namespace covey::agents {

/// One AMQP 1.0 connection. Its own thread keeps it alive however long a job takes.
class AmqpConnection {
 public:
  AmqpConnection(const AmqpConnection&) = delete;
  AmqpConnection& operator=(const AmqpConnection&) = delete;

  /// Empty until it fails.
  std::string failure();

 protected:
  explicit AmqpConnection(BrokerUrl url) : url_(std::move(url)) {}
  virtual ~AmqpConnection() = default;

  /// The last and the first acts of a subclass's constructor and destructor.
  void open();
  void close();

  // These run on the connection's thread, the only one that may touch Proton's objects, and under
  // `mutex_`.
  virtual void on_delivery(pn_delivery_t* delivery) = 0;
  /// Does what the other threads have asked for.
  virtual void serve(pn_connection_t* connection) = 0;
  /// In a session of its own.
  pn_link_t* attach(pn_connection_t* connection, bool sending);

  // Under `mutex_`.
  void wake();
  void fail(const std::string& cause);
  void check() const;
  bool failed() const { return !failure_.empty(); }

  std::mutex mutex_;
  std::condition_variable changed_;
  int sessions_ = 0;  ///< Those whose end the broker has not confirmed.

 private:
  void run();
  void connect();
  void handle(pn_event_t* event);

  const BrokerUrl url_;
  pn_proactor_t* proactor_ = nullptr;
  pn_connection_t* connection_ = nullptr;
  std::string failure_;
  bool closing_ = false;
  bool interrupted_ = false;
  std::thread thread_;
};

class AmqpSender final : public AmqpConnection {
 public:
  /// Without `pooling`, every `send` opens and closes a session.
  AmqpSender(BrokerUrl url, bool durable, bool pooling);
  ~AmqpSender() override { close(); }

  /// Returns once the broker has accepted them all. One call at a time. After false, which is no
  /// failure, the connection must be replaced.
  [[nodiscard]] bool send(std::vector<std::string> bodies);

 private:
  void on_delivery(pn_delivery_t* delivery) override;
  void serve(pn_connection_t* connection) override;

  const bool durable_;
  const bool pooling_;
  pn_link_t* link_ = nullptr;
  std::vector<std::string> bodies_;
  std::size_t sent_ = 0;
  std::size_t accepted_ = 0;
  std::uint64_t tag_ = 0;
};

class AmqpReceiver final : public AmqpConnection {
 public:
  struct Message {
    pn_delivery_t* receipt = nullptr;
    std::string body;  ///< Empty unless it is binary.
  };

  explicit AmqpReceiver(BrokerUrl url);
  ~AmqpReceiver() override { close(); }

  /// While closed, it gives back whatever arrives on credit that is left over.
  void set_open(bool open);
  std::vector<Message> receive(std::size_t most, Duration patience);
  /// Once for each message. One that is not accepted goes back to the queue. Never throws.
  void settle(std::span<pn_delivery_t* const> receipts, bool accept);

 private:
  void on_delivery(pn_delivery_t* delivery) override;
  void serve(pn_connection_t* connection) override;

  pn_link_t* link_ = nullptr;
  bool open_ = true;
  std::size_t wanted_ = 0;
  std::deque<Message> arrived_;
  std::vector<std::pair<pn_delivery_t*, bool>> verdicts_;
};

}  // namespace covey::agents
