#include "agents/external.h"

#include <fmt/core.h>

#include <algorithm>
#include <memory>

#include "config/text.h"
#include "runtime/command.h"
#include "runtime/http_handler.h"

namespace covey::agents {
namespace {

constexpr std::size_t max_page_output = std::size_t{256} << 20;
constexpr std::size_t max_handler_answer = std::size_t{16} << 20;
constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";

}  // namespace

std::vector<Job> parse_job_lines(std::string_view output) {
  std::string decoded;
  if (output.starts_with("\xff\xfe") || output.starts_with("\xfe\xff"))
    output = decoded = config::decode_text(output, "getJobs.command");
  std::vector<Job> jobs;
  while (!output.empty()) {
    std::string_view line = output.substr(0, output.find('\n'));
    output.remove_prefix(std::min(line.size() + 1, output.size()));
    // Files that were joined have byte-order marks in the middle too.
    if (line.starts_with(byte_order_mark)) line.remove_prefix(byte_order_mark.size());
    if (line.ends_with('\r')) line.remove_suffix(1);
    if (config::trim(line).empty()) continue;
    if (std::ssize(jobs) == max_buffer) {
      throw ConfigError(fmt::format(
          "getJobs.command printed more than {} jobs; it should stop at COVEY_LIMIT", max_buffer));
    }
    const std::size_t tab = line.find('\t');
    const std::string_view key = config::trim(line.substr(0, tab));
    if (key.find('\r') != key.npos)
      throw ConfigError("getJobs.command must end its lines with LF or CRLF, not with CR alone");
    jobs.push_back({std::string(key), tab == line.npos ? "" : std::string(line.substr(tab + 1))});
  }
  return jobs;
}

runtime::CommandEnvironment::Variables command_variables(
    const Criteria& criteria, runtime::CommandEnvironment::Variables own) {
  own["COVEY_NODE"] = criteria.node;
  own["COVEY_AGENT"] = criteria.id;
  for (const auto& [name, value] : criteria.parameters) own["COVEY_PARAMETER_" + name] = value;
  return own;
}

decltype(Agent::get_jobs) get_jobs_by_command(const AgentSettings& settings) {
  // The pass keeps to `getJobs.timeout`, and cancels the call when that is up.
  return [command = settings.get_jobs_command, environment = settings.environment](
             const Criteria& criteria, std::string_view last_key, std::size_t limit) {
    const auto of_run = command_variables(criteria, {{"COVEY_LAST_KEY", std::string(last_key)},
                                                     {"COVEY_LIMIT", std::to_string(limit)}});
    // Jobs beyond the limit are kept, since the command may have claimed their records.
    return parse_job_lines(runtime::run_command({.arguments = command,
                                                 .environment = environment.entries(of_run),
                                                 .output_limit = max_page_output,
                                                 .stop = criteria.stop}));
  };
}

decltype(AgentSettings::post_job) post_job_to_handler(const AgentSettings& settings) {
  return [handler = std::make_shared<runtime::HttpHandler>(settings.handler),
          timeout = settings.execute_timeout](const Criteria& criteria, const Job& job,
                                              std::uint64_t pass) {
    // A later pass may find the same record for new work, which a handler must not skip.
    runtime::HandlerCall call{
        {{"Key", job.key},
         {"Node", criteria.node},
         {"Agent", criteria.id},
         {"Attempt", std::to_string(job.attempt)}},
        fmt::format("job {} {} {} {}{}", criteria.id, pass, job.key.size(), job.key, job.data),
        "job " + job.key,
        job.data,
        max_handler_answer,
        timeout > Duration::zero() ? Clock::now() + timeout : TimePoint::max(),
        criteria.stop};
    for (const auto& [name, value] : criteria.parameters) call.headers["Parameter-" + name] = value;
    handler->post(call);
  };
}

}  // namespace covey::agents
