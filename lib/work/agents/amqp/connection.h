#pragma once

#include <proton/types.h>

#include <condition_variable>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "agents/amqp/rabbitmq.h"
#include "agents/queues/broker_url.h"
#include "covey/clock.h"

struct pn_event_t;

namespace covey::agents {

inline constexpr std::chrono::milliseconds broker_patience = std::chrono::seconds(15);

/// One AMQP 1.0 connection to one queue, by Qpid Proton. Its own thread keeps it alive however long
/// a job takes.
class AmqpConnection {
 public:
  AmqpConnection(const AmqpConnection&) = delete;
  AmqpConnection& operator=(const AmqpConnection&) = delete;

 protected:
  explicit AmqpConnection(BrokerUrl url) : url_(std::move(url)) {}
  virtual ~AmqpConnection() = default;

  /// A subclass calls `open` last in its constructor, and `close` first in its destructor.
  void open();
  void close();

  // Only the connection's thread may touch Proton's objects. These three run on that thread,
  // with `mutex_` held.
  virtual void on_delivery(pn_delivery_t* delivery) = 0;
  /// Does what the other threads have asked for. It is called only while `ready` holds.
  virtual void serve(pn_connection_t* connection) = 0;
  /// Opens a link to the queue, in a new session.
  pn_link_t* attach(pn_connection_t* connection, bool sending);

  // Call these with `mutex_` held.
  void wake();
  void fail(const std::string& cause);
  bool failed() const { return !failure_.empty(); }
  /// Whether the connection is open, and the queue's address is known.
  bool ready() const { return !address_.empty() && !declaration_pending() && !failed(); }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::string failure_;
  int sessions_ = 0;  ///< The number of sessions whose end the broker has not confirmed.

 private:
  void run();
  void connect();
  void handle(pn_event_t* event);
  void on_open(pn_connection_t* connection);
  void advance();
  bool declaration_pending() const { return declaration_ && !declaration_->done(); }

  const BrokerUrl url_;
  pn_proactor_t* proactor_ = nullptr;
  pn_connection_t* connection_ = nullptr;
  std::string address_;
  std::optional<QueueDeclaration> declaration_;
  bool closing_ = false;
  bool interrupted_ = false;
  std::thread thread_;
};

}  // namespace covey::agents
