#include "agents/queues/broker_queue.h"

#include <fmt/core.h>

namespace covey::agents {

BrokerUrl queue_url(const Context& context) {
  BrokerUrl url = BrokerUrl::parse(context.settings.queue);
  if (url.queue.empty())
    url.queue = fmt::format("covey.{}.{}", context.node.identity, context.settings.id);
  return url;
}

void close_off_loop(runtime::Host& host, std::shared_ptr<void> connection) {
  if (!connection) return;
  host.execute([last = std::move(connection)]() mutable { last.reset(); }, [] {},
               runtime::AtStop::abandon);
}

QueueKind broker_queue() {
  return {broker_producer, broker_consumer};
}

}  // namespace covey::agents
