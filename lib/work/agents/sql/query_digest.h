#pragma once

#include <string>

#include "agents/settings.h"

namespace covey::agents {

/// Differs between two nodes if a pass's last key may mean other records to them. How the query is
/// laid out, and by which URL its database is reached, make no difference.
std::string query_digest(const AgentSettings& settings);

}  // namespace covey::agents
