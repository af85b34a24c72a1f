#pragma once

#include <span>
#include <vector>

#include "agents/state.h"
#include "store/agent_rows.h"

// These convert between the engine's values and the store's rows. A damaged row throws `Error`.
namespace covey::agents {

AgentState state_of(const store::AgentRow& row);
store::AgentRow row_of(const PassRecord& record);
store::LetterRow row_of(const DeadLetter& letter);
DeadLetter letter_of(store::LetterRow row);

/// Throws `store::Fenced` unless the agent's lock still has this token, and keeps it from changing
/// hands until the transaction ends.
void require_lock(store::AgentTables& tables, std::int64_t token);
/// Throws `Fenced` unless the lock, as it was read, is held with this token.
void require_token(const store::Lease& lock, std::int64_t token);

/// Every job in the store's queue, in order.
std::vector<Job> queued_jobs(store::AgentTables& tables);
/// Adds `row` with these jobs, unless there are none. They must all be at the same attempt.
void queue_jobs(store::AgentTables& tables, store::JobRow row, std::span<const Job> jobs);

}  // namespace covey::agents
