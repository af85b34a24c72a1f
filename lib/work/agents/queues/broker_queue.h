#pragma once

#include "agents/queues/job_queue.h"

// Each job is one message in a broker, and a batch of its own to the lock holder. A node asks the
// lock holder before it runs a job, and accepts the message once it has the answer. From then on
// the job is tracked as on the group's queue. So a message that is delivered twice runs once, and
// the lock holder may post any job again that the broker seems to have lost.
namespace covey::agents {

std::unique_ptr<JobProducer> broker_producer(Context& context, std::int64_t token);
std::unique_ptr<JobConsumer> broker_consumer(Context& context);

inline constexpr Duration reconnect_interval = std::chrono::milliseconds(500);

/// Returns the agent's broker, with the default queue if it names none.
BrokerUrl queue_url(const Context& context);
/// Lets go of a connection on a worker thread, since closing it may block.
void close_off_loop(runtime::Host& host, std::shared_ptr<void> connection);

}  // namespace covey::agents
