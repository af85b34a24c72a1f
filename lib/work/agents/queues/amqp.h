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

// These classes offer blocking calls over Qpid Proton, and are thread-safe. Once a connection has
// failed, its calls throw `store::Unreachable` and the caller must replace it.
namespace covey::agents {

/// One AMQP 1.0 connection. Its own thread keeps it alive however long a job takes.
class AmqpConnection {
 public:
  AmqpConnection(const AmqpConnection&) = delete;
  AmqpConnection& operator=(const AmqpConnection&) = delete;

  /// Returns why the connection failed, or an empty text while it works.
  std::string failure();

 protected:
  explicit AmqpConnection(BrokerUrl url) : url_(std::move(url)) {}
  virtual ~AmqpConnection() = default;

  /// A subclass calls `open` last in its constructor, and `close` first in its destructor.
  void open();
  void close();

  // Only the connection's thread may touch Proton's objects. These three run on that thread,
  // with `mutex_` held.
  virtual void on_delivery(pn_delivery_t* delivery) = 0;
  /// Does what the other threads have asked for.
  virtual void serve(pn_connection_t* connection) = 0;
  /// Opens a link to the queue, in a new session.
  pn_link_t* attach(pn_connection_t* connection, bool sending);

  // Call these with `mutex_` held.
  void wake();
  void fail(const std::string& cause);
  void check() const;
  bool failed() const { return !failure_.empty(); }

  std::mutex mutex_;
  std::condition_variable changed_;
  int sessions_ = 0;  ///< The number of sessions whose end the broker has not confirmed.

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

  /// Returns once the broker has accepted every message. Only one call may run at a time. If it
  /// returns false, the messages were sent, but the connection must be replaced.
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

  /// While the receiver is not open, it returns to the broker any message that still arrives.
  void set_open(bool open);
  std::vector<Message> receive(std::size_t most, Duration patience);
  /// Call this once for each message. One that is not accepted is queued again. Never throws.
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
