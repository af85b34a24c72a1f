#pragma once

#include "agents/state.h"

namespace covey::agents {

/// Fills in the fields that come from the stored state, and none that only one node knows.
AgentStatus status_of(const AgentState& state, const std::string& throttled);

}  // namespace covey::agents
