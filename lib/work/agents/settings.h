#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "covey/agent.h"
#include "runtime/environment.h"
#include "runtime/handler_settings.h"
#include "runtime/node_set.h"
#include "throttling/settings.h"

namespace covey::config {
class Settings;
}

namespace covey::agents {

/// The most jobs in one page.
inline constexpr std::int64_t max_buffer = 1000000;

/// The `agent.ID.*` keys, and the `yfs.*` keys that bear on them.
struct AgentSettings {
  std::string id;
  std::map<std::string, std::string> parameters;

  /// The functions that are used where no SQL or `command` is set below. They are the user's own,
  /// or are made from `get_jobs_command`.
  Agent code;
  /// Made from `handler`, if that has a URL. It is given the `JobBatch::pass`.
  std::function<void(const Criteria&, const Job&, std::uint64_t pass)> post_job;
  std::string database;
  std::string get_jobs_sql;
  std::string execute_sql;
  std::vector<std::string> get_jobs_command;
  std::vector<std::string> command;
  runtime::HandlerSettings handler;
  runtime::CommandEnvironment environment;
  std::string first_key;
  Duration get_jobs_timeout = std::chrono::seconds(60);
  Duration execute_timeout{};  ///< Zero: a minute for a statement, and otherwise none.

  std::string queue = "group";
  bool queue_is_default = true;
  bool persistent = true;  ///< For a broker's messages.
  std::size_t post_size = 50000;
  bool pooling = true;

  int threads = 1;
  std::size_t buffer = 5000;
  std::size_t batch_size = 1000;
  int max_attempts = 3;
  Duration retry_delay = std::chrono::seconds(1);

  runtime::NodeSet nodes;  ///< Empty stands for every node.
  std::optional<throttling::WindowSettings> windows;

  bool trigger_on_start = true;
  Duration trigger_interval{};
  std::string trigger_cron;
  std::string time_zone = "UTC";

  /// `group`, `store` or `amqp`.
  std::string queue_kind() const { return queue.starts_with("amqp") ? "amqp" : queue; }
  /// The cron expression and its zone, as messages show them.
  std::string schedule() const {
    return trigger_cron.empty() ? "not set" : "'" + trigger_cron + "' in " + time_zone;
  }
};

/// Reads every agent's keys, and records their errors in `settings`. Connects to nothing.
std::vector<AgentSettings> read_agents(
    config::Settings& settings, const std::string& store_url,
    const std::map<std::string, Agent>& code,
    const std::shared_ptr<const runtime::SecretVariables>& secrets = {});

/// Says why this host cannot load the ODBC driver of the agent's database. Empty if it can, or if
/// the agent needs none.
std::string driver_fault(const AgentSettings& agent);

}  // namespace covey::agents
