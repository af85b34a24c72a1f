#include "node/state_machines.h"

namespace covey::node {

StateMachines::StateMachines(Options options, runtime::Host& host)
    : lease(std::move(options.holder), options.scheduler.lease, host),
      scheduler(std::move(options.scheduler), std::move(options.catalog), lease, host),
      agents(options.agents, scheduler.settings().site, lease, host),
      sources(std::move(options.sources), scheduler, lease, host) {}

void StateMachines::advance() {
  using Phase = scheduler::Scheduler::Phase;
  if (scheduler.phase() == Phase::stopped) return;
  lease.tick();
  scheduler.advance();
  opened_ = opened_ || scheduler.phase() == Phase::open;
  const bool draining = opened_ && scheduler.phase() == Phase::draining;
  if (draining || scheduler.phase() == Phase::open)
    agents.advance(draining, scheduler.throttle_reason());
  if (scheduler.phase() == Phase::open) sources.advance();
  if (scheduler.drained() && sources.drained() && (!opened_ || agents.drained())) lease.release();
}

void StateMachines::on_message(runtime::Topic topic, const std::string& from,
                               std::string_view data) {
  topic == runtime::Topic::agents ? agents.on_message(from, data)
                                  : scheduler.on_message(from, data);
}

void StateMachines::on_view(const std::vector<std::string>& members,
                            const std::vector<std::string>& departed) {
  scheduler.on_distribution_view({members.begin(), members.end()}, departed);
  agents.on_view(members);
}

}  // namespace covey::node
