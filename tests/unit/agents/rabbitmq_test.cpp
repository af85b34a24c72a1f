#include "agents/amqp/rabbitmq.h"

#include <doctest/doctest.h>

#include "agents/queues/broker_url.h"
#include "covey/error.h"

namespace covey::agents {
namespace {

std::string address(const std::string& path, int version) {
  const RabbitAddress found = rabbitmq_address(BrokerUrl::parse("amqp://h" + path).queue, version);
  return found.text + (found.declare ? " declared" : "");
}

TEST_CASE("every spelling of a queue has an address on RabbitMQ 3 and 4") {
  CHECK(address("/orders", 3) == "orders");
  CHECK(address("/orders", 4) == "/queues/orders declared");
  CHECK(address("/new%20orders%2F1", 4) == "/queues/new%20orders%2F1 declared");
  CHECK(address("//queue/orders", 3) == "/queue/orders");
  CHECK(address("//queue/a%252Fb", 4) == "/queues/a%2Fb declared");
  CHECK(address("//amq/queue/orders", 4) == "/queues/orders");
  for (const char* path : {"/queues/orders", "//queues/orders"}) {
    CHECK(address(path, 3) == "/amq/queue/orders");
    CHECK(address(path, 4) == "/queues/orders");
  }
  CHECK(address("//exchanges/x", 4) == "/exchanges/x");
}

TEST_CASE("a URL may end with a virtual host") {
  const BrokerUrl url = BrokerUrl::parse("amqp://me:pw@h/orders?vhost=shop%20east/1");
  CHECK(url.queue == "orders");
  CHECK(url.vhost == "shop east/1");
  CHECK(BrokerUrl::parse("amqp://h?vhost=/").vhost == "/");
  CHECK(BrokerUrl::parse("amqp://me:a?vhost=b@h").password == "a?vhost=b");
  for (const char* bad : {"amqp://h?vhost=", "amqp://h?vhost=a&b=c", "amqp://h?vhost=%zz",
                          "amqp://h?b=c?vhost=a", "amqp://h?host=a"}) {
    CHECK_THROWS_AS(BrokerUrl::parse(bad), ConfigError);
  }
}

}  // namespace
}  // namespace covey::agents
