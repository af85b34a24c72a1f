#pragma once

#include <proton/types.h>

#include <cstdint>
#include <optional>
#include <string>

// AMQP 1.0 leaves the form of an address to the broker. RabbitMQ 4 has deprecated the forms of
// RabbitMQ 3, and its own form does not create a missing queue.
namespace covey::agents {

/// Returns the major version, if the broker's open frame says that it is RabbitMQ.
std::optional<int> rabbitmq_version(pn_connection_t* connection);

struct RabbitAddress {
  std::string text;
  bool declare = false;  ///< The client must create the queue if it is missing.
};

/// `queue` is a queue's name, or its address in the form of either version. Any other address is
/// returned as it is.
RabbitAddress rabbitmq_address(const std::string& queue, int version);

/// Creates a durable queue of the virtual host's default type, unless one of that name exists. It
/// sends requests to RabbitMQ 4's management node. Only the connection's thread may use it.
class QueueDeclaration {
 public:
  QueueDeclaration(pn_connection_t* connection, std::string address);

  bool owns(const pn_link_t* link) const { return link == requests_ || link == responses_; }
  /// Call this after each event of the connection. Returns the broker's refusal, or an empty text.
  std::string advance();
  bool done() const { return done_; }

 private:
  std::string read_response(pn_delivery_t* delivery);
  void send_request();

  const std::string address_;
  pn_link_t* requests_ = nullptr;
  pn_link_t* responses_ = nullptr;
  std::uint64_t sent_ = 0;
  bool missing_ = false;  ///< The queue was looked for, and not found.
  bool done_ = false;
};

}  // namespace covey::agents
