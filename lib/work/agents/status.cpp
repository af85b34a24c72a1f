#include "agents/status.h"

#include <algorithm>

#include "runtime/lease_keeper.h"

namespace covey::agents {
namespace {

std::string state_name(const AgentState& state, bool throttled) {
  const PassRecord& record = state.record;
  if (state.paused) return "paused";
  const bool waits =
      record.due || state.triggers > record.served || state.replays > record.replays_served;
  if (record.phase == Phase::idle && !waits) return "idle";
  if (throttled) return "throttled";
  if (record.phase == Phase::idle) return "triggered";
  return record.phase == Phase::running ? "running" : "replaying";
}

}  // namespace

AgentStatus status_of(const AgentState& state, const std::string& throttled) {
  const PassRecord& record = state.record;
  AgentStatus status{.state = state_name(state, !throttled.empty()),
                     .holder = runtime::node_of(state.holder),
                     .error = record.error,
                     .passes = record.passes,
                     .triggers = state.triggers,
                     .served = record.served,
                     .faulted = record.faulted,
                     .pending = record.pending + record.to_refetch,
                     .failed = record.failed,
                     .dead_letters = record.dead_letters,
                     .last_key = record.cursor,
                     .fetching = record.fetching,
                     .posting = record.posting,
                     .executing = record.executing,
                     .throttled = throttled};
  status.done = std::max<std::int64_t>(
      record.posted - record.posted_before - record.pending - record.failed, 0);
  if (record.last_fetch != SystemTime()) status.last_fetch = record.last_fetch;
  if (record.next_trigger != SystemTime()) status.next_trigger = record.next_trigger;
  const std::chrono::duration<double> time = status.fetching + status.posting + status.executing;
  if (time.count() > 0) {
    status.rate = static_cast<double>(status.done) / time.count();
    const Duration longest = std::max({status.fetching, status.posting, status.executing});
    status.bottleneck = longest == status.fetching  ? "fetching"
                        : longest == status.posting ? "posting"
                                                    : "executing";
  }
  return status;
}

}  // namespace covey::agents
