#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "agents/queues/broker_queue.h"

namespace covey::agents {

/// Receives one agent's messages from its broker, on one node. It keeps a connection open, drops
/// the jobs of earlier lock holders, turns getJobs messages into triggers, and leaves the messages
/// of others alone. Between passes only the lock holder asks for messages.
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
  void drop_stale(bool reading);
  bool listens() const;
  void return_unwanted(bool reading);
  bool check_connection();
  void disconnect();
  void receive_jobs(std::size_t most);
  void receive_trigger();
  void take_messages(const Received& received);
  void store_trigger(std::vector<Receipt> receipts);
  void leave_foreign_message();
  void stop_listening(const std::string& cause);

  Context& context_;
  const BrokerUrl url_;
  runtime::Calls calls_ = context_.calls();
  runtime::Calls trigger_calls_ = context_.calls();
  std::shared_ptr<BrokerReceiver> receiver_;
  std::uint64_t connection_ = 0;  ///< Counts the connections that have ended.
  TimePoint unwanted_since_;      ///< When the node last took jobs, or had no message waiting.
  TimePoint next_attempt_;
  TimePoint empty_since_;  ///< When a message last came, or the lock holder was told that none has.
  std::string broker_trouble_;
  std::string claim_trouble_;
  std::string listening_trouble_;  ///< Why it reads no getJobs message until the next pass.
  bool has_listened_ = false;      ///< This connection has been asked for a getJobs message.
  std::optional<Abort> stopped_;   ///< Set once a message that is not this agent's has been seen.
  std::deque<Arrival> arrived_;
};

}  // namespace covey::agents
