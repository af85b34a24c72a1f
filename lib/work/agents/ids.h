#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>

#include "covey/agent.h"

namespace covey::config {
class Settings;
}

namespace covey::agents {

/// Whether it is 1 to 100 letters, digits and `marks`.
bool is_plain_name(std::string_view name, std::string_view marks);

/// Returns the ids of a node's agents, and rejects the `agent.` keys that belong to none. An id may
/// have dots, so it is whatever precedes `.getJobs`, `.executeJob` or `.service` in some key. An
/// agent in `code` runs under its own name, unless some `agent.ID.service` names it.
std::set<std::string> read_agent_ids(config::Settings& settings,
                                     const std::map<std::string, Agent>& code);

}  // namespace covey::agents
