#include "agents/settings.h"

#include <fmt/core.h>

#include <algorithm>

#include "agents/external.h"
#include "agents/ids.h"
#include "agents/queues/broker_url.h"
#include "agents/sql/statement.h"
#include "agents/sql/store_probe.h"
#include "config/settings.h"
#include "config/text.h"
#include "runtime/command.h"
#include "runtime/cron.h"
#include "store/odbc/connection_string.h"
#include "store/sql/url.h"

namespace covey::agents {
namespace {

const std::string bulk_key = "yfs.agent.bulk.sender.enabled";
const std::string bulk_size_key = "yfs.agent.bulk.sender.batch.size";
const std::string no_pooling_key = "yfs.jms.session.disable.pooling";

/// Reads one agent's keys.
class AgentReader {
 public:
  AgentReader(config::Settings& settings, const std::string& id, const std::string& store_url)
      : settings_(settings), prefix_("agent." + id + "."), store_url_(store_url) {
    agent_.id = id;
  }

  AgentSettings read(const std::map<std::string, Agent>& code,
                     const std::shared_ptr<const runtime::SecretVariables>& secrets) {
    read_parameters();
    read_code(code);
    if (!agent_.command.empty() || !agent_.get_jobs_command.empty())
      agent_.environment = runtime::read_environment(settings_, prefix_, secrets);
    read_sql();
    read_queue();
    read_limits();
    read_triggers();
    agent_.nodes = runtime::read_node_set(settings_, key("nodes"));
    agent_.windows = throttling::read_windows(settings_, prefix_);
    bind_external();
    return std::move(agent_);
  }

 private:
  std::string key(const char* name) const { return prefix_ + name; }

  /// Reads a key, trims it, and passes its value, if any, to `check`. Variables are not expanded in
  /// commands and SQL, which have their own uses for `${`.
  std::string checked(const char* name, const std::string& fallback,
                      const std::function<void(const std::string&)>& check) {
    const std::string full = key(name);
    const bool code = full.ends_with(".sql") || full.ends_with(".command");
    std::string value(
        config::trim(code ? settings_.verbatim(full) : settings_.text(full, fallback)));
    try {
      if (!value.empty()) check(value);
    } catch (const ConfigError& error) {
      settings_.reject(full, error.what());
      // A URL of an unknown kind may have its password anywhere, so the whole value is hidden.
      if (full.ends_with(".database") || full.ends_with(".queue")) settings_.conceal(full);
    }
    return value;
  }

  /// Removes a trailing `# remark`. Use it only for values that cannot contain a space and a `#`.
  static std::string without_remark(const std::string& value, std::size_t from = 0) {
    return std::string(config::trim(value.substr(0, config::find_remark(value, from))));
  }

  void read_parameters() {
    const std::string prefix = key("parameter.");
    for (const std::string& written : settings_.keys(prefix)) {
      const std::string name = written.substr(prefix.size());
      agent_.parameters[name] = config::trim(settings_.text(written));
      if (!is_plain_name(name, "_")) {
        settings_.reject(written, "a parameter's name is made of letters, digits and _");
      } else if (name == "key" || name == "data" || name == "last_key" || name == "limit") {
        settings_.reject(written, fmt::format("Covey itself binds :{}", name));
      }
    }
  }

  void read_code(const std::map<std::string, Agent>& code) {
    const std::string service(config::trim(settings_.text(key("service"), agent_.id)));
    if (code.contains(service)) agent_.code = code.at(service);
    checked("getJobs.command", {},
            [&](const std::string& line) { agent_.get_jobs_command = runtime::command_of(line); });
    checked("executeJob.command", {},
            [&](const std::string& line) { agent_.command = runtime::command_of(line); });
    agent_.handler = runtime::read_handler(settings_, key("executeJob."));
    const bool finds = has_one_of({"getJobs.sql", "getJobs.command"}) || agent_.code.get_jobs;
    const bool runs = has_one_of({"executeJob.sql", "executeJob.command", "executeJob.url"}) ||
                      agent_.code.execute_job || agent_.code.execute_jobs;
    if ((!finds || !runs) && settings_.has(key("service")) && !code.contains(service)) {
      return settings_.reject(
          key("service"),
          fmt::format("no plug-in of this node has an agent '{}'", config::excerpt(service)));
    }
    if (!finds) {
      settings_.reject(
          key("getJobs.sql"),
          fmt::format("this or getJobs.command is needed, to find the jobs of agent {}",
                      agent_.id));
    }
    if (!runs) {
      settings_.reject(key("executeJob.sql"),
                       fmt::format("this, executeJob.command or executeJob.url is needed, to run "
                                   "the jobs of agent {}",
                                   agent_.id));
    }
  }

  /// Returns whether one of these keys is written, and rejects any further one.
  bool has_one_of(std::initializer_list<const char*> names) {
    const char* first = nullptr;
    for (const char* name : names) {
      if (!settings_.has(key(name))) continue;
      if (first == nullptr) {
        first = name;
      } else {
        settings_.reject(key(name), fmt::format("write this or {}, but not both", first));
      }
    }
    return first != nullptr;
  }

  void bind_external() {
    if (agent_.get_jobs_command.empty()) {
      settings_.ignore(key("getJobs.onlyReads"), "the agent has no getJobs.command");
    } else {
      agent_.code.get_jobs = get_jobs_by_command(agent_);
      agent_.code.get_jobs_only_reads = settings_.boolean(key("getJobs.onlyReads"), false);
    }
    if (agent_.handler.url.empty()) return;
    agent_.post_job = post_job_to_handler(agent_);
    agent_.code.execute_jobs = nullptr;
  }

  std::size_t check_sql(const std::string& text, const char* first, const char* second) const {
    const auto statements = parse_statements(text, syntax_of(agent_.database));
    if (statements.empty()) throw ConfigError("it holds no statement");
    for (const Statement& statement : statements) {
      for (const std::string& name : statement.parameters) {
        if (name == first || name == second || agent_.parameters.contains(name)) continue;
        throw ConfigError(
            fmt::format("nothing binds :{0}; there are :{1}, :{2} and the keys {3}parameter.NAME",
                        name, first, second, prefix_));
      }
    }
    return statements.size();
  }

  void read_sql() {
    read_database();
    agent_.get_jobs_sql = checked("getJobs.sql", {}, [&](const std::string& text) {
      if (check_sql(text, "last_key", "limit") > 1) throw ConfigError("write one query only");
    });
    agent_.execute_sql = checked("executeJob.sql", {},
                                 [&](const std::string& text) { check_sql(text, "key", "data"); });
    agent_.first_key = without_remark(checked("firstKey", {}, [](const std::string&) {}));
  }

  void read_database() {
    if (!settings_.has(key("getJobs.sql")) && !settings_.has(key("executeJob.sql"))) {
      return settings_.ignore(key("database"), "the agent has no SQL");
    }
    settings_.reject_if_blank(key("database"));
    agent_.database = bare_database(checked("database", store_url_, [](const std::string& url) {
      if (url == "memory")
        throw ConfigError("SQL needs sqlite:FILE, postgresql://HOST/DATABASE or odbc:CONNECTION");
      store::sql::dialect_of(bare_database(url));
    }));
    // Each driver has names of its own for secrets.
    if (syntax_of(agent_.database) == Syntax::odbc) settings_.conceal(key("database"));
  }

  /// Removes a remark, but not from the braces of an ODBC connection string.
  static std::string bare_database(const std::string& url) {
    return without_remark(url, syntax_of(url) == Syntax::odbc ? url.rfind('}') + 1 : 0);
  }

  void read_queue() {
    // The store's queue can share a transaction with a job on the store's database. Other
    // agents use `group`, which fetches jobs again after a fault, so that getJobs can skip
    // the finished ones.
    if (!agent_.execute_sql.empty() && may_be_the_store(agent_.database, store_url_))
      agent_.queue = "store";
    agent_.queue_is_default = !settings_.has(key("queue"));
    agent_.queue = checked("queue", agent_.queue, [&](const std::string& written) {
      const std::string queue = without_remark(written);
      if (config::lower(queue) == "store" && store_url_ == "memory") {
        throw ConfigError("the store queue needs a store.url of SQLite or PostgreSQL");
      }
      if (config::lower(queue) == "store" || config::lower(queue) == "group") return;
      if (!queue.starts_with("amqp")) throw ConfigError("write group, store or amqp://HOST:PORT");
      BrokerUrl::parse(queue);
    });
    agent_.queue = without_remark(agent_.queue);
    if (agent_.queue.starts_with("amqp")) {
      agent_.persistent = settings_.boolean(key("persistent"), agent_.persistent);
    } else {
      agent_.queue = config::lower(agent_.queue);
      settings_.ignore(key("persistent"), "it is for a broker; store is persistent, group is not");
    }
  }

  void read_limits() {
    const auto integer = [&](const char* name, auto& value, std::int64_t min, std::int64_t max) {
      value = settings_.integer(key(name), static_cast<std::int64_t>(value), min, max);
    };
    integer("threads", agent_.threads, 0, 1024);
    integer("numRecordsToBuffer", agent_.buffer, 1, max_buffer);
    integer("batchSize", agent_.batch_size, 1, 10000);
    integer("maxAttempts", agent_.max_attempts, 1, 1000);
    const Duration tick = std::chrono::milliseconds(1);
    const Duration day = std::chrono::hours(24);
    agent_.retry_delay = settings_.duration(key("retryDelay"), agent_.retry_delay, {}, day);
    agent_.get_jobs_timeout =
        settings_.time(key("getJobs.timeout"), agent_.get_jobs_timeout, tick, day);
    if (!agent_.handler.url.empty()) {
      agent_.execute_timeout =
          settings_.time(key("executeJob.timeout"), runtime::default_handler_timeout, {}, day);
    } else if (agent_.command.empty() && agent_.execute_sql.empty()) {
      settings_.ignore(key("executeJob.timeout"), "a C++ job cannot be interrupted");
    } else {
      agent_.execute_timeout = settings_.time(key("executeJob.timeout"), {}, {}, day);
    }
  }

  void read_triggers() {
    agent_.trigger_interval = settings_.time(key("triggerInterval"), {});
    if (agent_.trigger_interval > Duration::zero() &&
        agent_.trigger_interval < std::chrono::milliseconds(100)) {
      settings_.reject(key("triggerInterval"), "the least is 100ms");
    }
    agent_.trigger_cron =
        checked("triggerCron", {}, [](const std::string& text) { runtime::CronExpression{text}; });
    agent_.trigger_on_start = settings_.boolean(key("triggerOnStart"), agent_.trigger_cron.empty());
    if (agent_.trigger_cron.empty()) {
      return settings_.ignore(key("timeZone"), "the agent has no triggerCron");
    }
    agent_.time_zone = without_remark(checked("timeZone", agent_.time_zone, [](const auto& name) {
      runtime::load_zone(without_remark(name));
    }));
  }

  config::Settings& settings_;
  const std::string prefix_;
  const std::string& store_url_;
  AgentSettings agent_;
};

}  // namespace

std::vector<AgentSettings> read_agents(
    config::Settings& settings, const std::string& store_url,
    const std::map<std::string, Agent>& code,
    const std::shared_ptr<const runtime::SecretVariables>& secrets) {
  std::vector<AgentSettings> agents;
  for (const std::string& id : read_agent_ids(settings, code)) {
    agents.push_back(AgentReader(settings, id, store_url).read(code, secrets));
  }
  const AgentSettings defaults;
  const bool bulk = settings.boolean(bulk_key, true);
  const auto post_size =
      settings.integer(bulk_size_key, static_cast<std::int64_t>(defaults.post_size), 1, INT32_MAX);
  const bool pooling = !settings.boolean(no_pooling_key, false);
  if (!bulk) settings.ignore(bulk_size_key, "bulk sending is off");
  if (!pooling &&
      std::ranges::all_of(agents, [](const auto& one) { return one.queue == "group"; })) {
    settings.ignore(no_pooling_key, "no agent has a queue with sessions: store or amqp://");
  }
  for (AgentSettings& agent : agents) {
    agent.post_size = bulk ? post_size : 1;
    agent.pooling = pooling;
  }
  return agents;
}

std::string driver_fault(const AgentSettings& agent) {
  if (syntax_of(agent.database) != Syntax::odbc) return {};
  try {
    return store::odbc::ConnectionString(agent.database).driver_fault();
  } catch (const ConfigError&) {
    return {};  // `read_agents` has rejected the key.
  }
}

}  // namespace covey::agents
