#pragma once

#include <string_view>
#include <vector>

#include "agents/settings.h"

// These make an agent's functions from a command or a URL in its settings.
namespace covey::agents {

/// Adds to `own` the variables that every command of an agent gets.
runtime::CommandEnvironment::Variables command_variables(
    const Criteria& criteria, runtime::CommandEnvironment::Variables own);

/// Runs `getJobs.command`.
decltype(Agent::get_jobs) get_jobs_by_command(const AgentSettings& settings);
/// Posts each job to `executeJob.url`.
decltype(AgentSettings::post_job) post_job_to_handler(const AgentSettings& settings);

/// Reads one job from each line that is not blank: its key and, after a tab, its data. Throws
/// `ConfigError` for more than `max_buffer` jobs.
std::vector<Job> parse_job_lines(std::string_view output);

}  // namespace covey::agents
