#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "agents/queues/broker_queue.h"

namespace covey::agents {

/// Receives one agent's messages from its broker, on one node. It keeps a connection open, drops
/// the jobs of earlier lock holders, and leaves the messages of others alone.
class BrokerInbox {
 public:
  /// Names a message that has yet to be accepted or released.
  struct Receipt {
    std::uint64_t connection = 0;
    std::uint64_t number = 0;
  };
  struct Arrival {
    JobBatch job;
    Receipt receipt;
    TimePoint time;
  };

  explicit BrokerInbox(Context& context) : context_(context), url_(queue_url(context)) {}

  /// While `open`, it stays connected, and during a pass it asks for up to `wanted` messages.
  void advance(bool open, std::size_t wanted);
  /// Whether the node may take jobs from the queue now.
  bool takes(bool open) const;
  /// Returns the next job, if it was posted under the lock that the store shows. It stays valid
  /// until `pop`.
  Arrival* front();
  void pop() { arrived_.pop_front(); }
  /// Removes the message from the queue. Does nothing if its connection has been lost.
  void accept(const Receipt& receipt) { settle(receipt, true); }

  bool idle() const { return arrived_.empty() && calls_.idle(); }
  std::string trouble() const;

 private:
  struct Received {
    std::vector<BrokerReceiver::Message> messages;
    std::string error;
    bool claim_refused = false;
  };

  void settle(const Receipt& receipt, bool accept);
  void drop_stale(bool open);
  void return_unwanted(bool taking);
  bool check_connection();
  void disconnect();
  void receive(std::size_t most);
  void take_messages(const Received& received);
  void stop_consuming();

  Context& context_;
  const BrokerUrl url_;
  runtime::Calls calls_ = context_.calls();
  std::shared_ptr<BrokerReceiver> receiver_;
  std::uint64_t connection_ = 0;  ///< Counts the connections that have ended.
  TimePoint unwanted_since_;      ///< When the node last took jobs, or had no message waiting.
  TimePoint next_attempt_;
  TimePoint empty_since_;  ///< When a message last came, or the lock holder was told that none has.
  std::string broker_trouble_;
  std::string claim_trouble_;
  std::optional<Abort> stopped_;  ///< Set once a message that is not this agent's has been seen.
  std::deque<Arrival> arrived_;
};

}  // namespace covey::agents
