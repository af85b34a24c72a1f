#pragma once

#include <functional>
#include <string>

#include "store/agent_rows.h"
#include "store/sql/database.h"

namespace covey::store {

inline constexpr const char* job_table = "covey_agent_jobs";

/// Creates the agents' tables if need be, and this agent's row.
void install_agent(sql::Database& database, const std::string& agent);

void with_agent_tables(sql::Connection& db, const std::string& agent,
                       const std::function<void(AgentTables&)>& work);

/// Within a transaction of the user's own statements, in which the table of jobs has the name
/// `table`: replaces the jobs of the row `claimed` with those of `left`, or removes the row if
/// there are none. Throws `Fenced` unless the row still has the owner and size of `claimed`.
void complete_jobs(sql::Connection& db, const std::string& table, const JobRow& claimed,
                   const JobRow& left);

}  // namespace covey::store
