#pragma once

#include "agents/state.h"

namespace covey::agents {

/// Fills in all that the cluster's state tells, and nothing that only one node knows.
AgentStatus status_of(const AgentState& state);

}  // namespace covey::agents
