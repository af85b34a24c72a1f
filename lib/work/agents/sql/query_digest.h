#pragma once

#include <string>

#include "agents/settings.h"

namespace covey::agents {

/// Returns a digest of the agent's query and parameters. If two nodes have different digests,
/// one cannot safely continue the other's pass. The query's layout and the database's URL do
/// not affect it.
std::string query_digest(const AgentSettings& settings);

}  // namespace covey::agents
