#include "node/configuration.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "base/limits.h"
#include "config/text.h"
#include "node/channels.h"
#include "node/own_files.h"
#include "process/reader.h"
#include "scheduler/queues/policies.h"
#include "store/odbc/connection_string.h"
#include "store/text.h"
#include "throttling/host_usage.h"

namespace covey::node {
namespace {

using std::chrono::milliseconds;

constexpr int most_threads = 4096;
constexpr std::size_t longest_name = 128;

std::string default_node_name(int base_port) {
  std::array<char, 65> host{};
  gethostname(host.data(), host.size() - 1);
  return fmt::format("{}-{}", host.data(), base_port);
}

std::string read_name(config::Settings& keys, const std::string& key, const std::string& fallback) {
  std::string name = keys.text(key, fallback);
  const auto misfit = [](unsigned char c) { return c <= ' ' || c == 0x7f || c == '*'; };
  if (name.size() > longest_name || std::ranges::any_of(name, misfit)) {
    keys.reject(key, fmt::format("a name has at most {} bytes and no blank or *; a remark needs a "
                                 "line of its own",
                                 longest_name));
  }
  if (!store::is_text(name)) keys.reject(key, "a name must be UTF-8 text");
  return name;
}

/// A memory store's identity is the cluster's name, so a channel's name then holds that name twice.
void check_channel_names(config::Settings& keys, cluster::Options options) {
  options.identity = options.shared_store ? store::random_identity() : options.name;
  const std::size_t size = cluster::distribution_group(options).size();
  if (size <= limits::name_bytes) return;
  keys.reject("cluster.name", fmt::format("it makes a channel's name of {} bytes; the limit is {}",
                                          size, limits::name_bytes));
}

scheduler::QueueSettings read_queue(config::Settings& keys, int number,
                                    Duration reschedule_interval) {
  const auto key = [&](const char* name) { return fmt::format("{}.{}", name, number); };
  const auto small = [&](const char* name, int fallback, int min, int max) {
    return static_cast<int>(keys.integer(key(name), fallback, min, max));
  };
  scheduler::QueueSettings queue;
  queue.allocation = small("ResourceAllocation", queue.allocation, 0, 100'000);
  queue.min_threads = small("MinPoolSize", queue.min_threads, 0, most_threads);
  queue.max_threads = small("MaxPoolSize", queue.max_threads, 0, INT32_MAX);
  queue.cycle_steps = small("AE_ExecuteCycle", queue.cycle_steps, 1, INT32_MAX);
  queue.cycle_time = keys.duration(key("AE_ExecuteCycleTime"), queue.cycle_time, milliseconds(1));
  queue.max_wait = keys.duration(key("MaxWaitTime"), queue.max_wait);
  queue.depth = keys.integer(key("QueueDepth"), queue.depth, 1);
  queue.first_cycle_steps = small("InitialCycles", queue.first_cycle_steps, 0, INT32_MAX);
  queue.rescheduling = keys.boolean(key("Rescheduling"), queue.rescheduling);
  const Duration interval =
      keys.duration(key("ReschedulingInterval"), reschedule_interval, milliseconds(10));
  if (keys.has(key("ReschedulingInterval"))) queue.reschedule_interval = interval;
  queue.steals_threads = keys.boolean(key("StealThreads"), queue.steals_threads);
  queue.allows_stealing = keys.boolean(key("AllowStealing"), queue.allows_stealing);
  queue.windows = throttling::read_windows(keys, fmt::format("queue.{}.", number));
  if (queue.min_threads > queue.max_threads) {
    keys.reject(key("MinPoolSize"), fmt::format("it is above {}", key("MaxPoolSize")));
  }
  return queue;
}

void check_threads(config::Settings& keys, const scheduler::Settings& settings,
                   const process::Catalog& catalog) {
  int reserved = 0;
  bool can_steal = false;
  for (const auto& queue : settings.queues) {
    reserved += queue.min_threads;
    can_steal = can_steal || (queue.min_threads > 0 && queue.allows_stealing);
  }
  if (reserved > settings.threads) {
    keys.reject("MaxThreads", fmt::format("the MinPoolSize keys reserve {} threads", reserved));
  }
  for (const auto& [name, process] : catalog) {
    const auto& queue = settings.queues.of(process.queue);
    if (queue.max_threads == 0) {
      keys.reject(fmt::format("MaxPoolSize.{}", process.queue),
                  fmt::format("process {} would never run", name));
    } else if (queue.min_threads == 0 && reserved == settings.threads &&
               !(queue.steals_threads && can_steal)) {
      keys.reject("MaxThreads",
                  fmt::format("the MinPoolSize keys reserve every thread for other queues, so "
                              "process {} would never run",
                              name));
    }
  }
}

/// Sterling ships with 5 s for every queue, which its users have not chosen.
void note_slow_rescheduling(const scheduler::Settings& settings, std::vector<Note>& notes) {
  std::vector<std::string> slow;
  for (int number = 1; number <= queue_count; ++number) {
    const scheduler::QueueSettings& queue = settings.queues.of(number);
    if (queue.rescheduling && queue.reschedule_interval > 4 * settings.reschedule_interval)
      slow.push_back(std::to_string(number));
  }
  if (slow.empty()) return;
  notes.push_back(
      {Note::Severity::info,
       fmt::format("an idle peer may wait a whole ReschedulingInterval.N for work that is already "
                   "in queue {}; without those keys it waits {} ms",
                   config::join(slow), settings.reschedule_interval / milliseconds(1))});
}

std::shared_ptr<SchedulingPolicy> read_policy(config::Settings& keys,
                                              const Extensions& extensions) {
  const std::string name =
      keys.text("SchedulingPolicyName", std::string(scheduler::fair_share_policy));
  if (const auto own = extensions.policies.find(name); own != extensions.policies.end()) {
    return own->second;
  }
  auto policy = scheduler::builtin_policy(name);
  if (!policy) {
    keys.reject("SchedulingPolicyName",
                fmt::format("expected {}, {} or the name of a plug-in's policy",
                            scheduler::fair_share_policy, scheduler::basic_policy));
  }
  return policy;
}

store::RetentionRequest read_retention(config::Settings& keys) {
  const store::Retention defaults;
  const Duration least = std::chrono::seconds(1);
  const Duration most = std::chrono::years(100);
  const auto if_written = [&](const char* key, Duration value) {
    return keys.has(key) ? std::optional(std::chrono::floor<milliseconds>(value)) : std::nullopt;
  };
  return {if_written("store.keepFinished",
                     keys.time("store.keepFinished", defaults.finished, least, most)),
          if_written("store.keepKeys", keys.time("store.keepKeys", defaults.keys, least, most)),
          if_written("store.keepAudit", keys.time("store.keepAudit", defaults.audit, least, most))};
}

}  // namespace

store::Options read_store(config::Settings& keys) {
  store::Options options;
  keys.reject_if_blank("store.url");
  options.url = keys.text("store.url", options.url);
  options.timeout = keys.duration("store.timeout", options.timeout, milliseconds(100));
  options.submit_connections = keys.integer("store.submitConnections", 3, 1, 100);
  try {
    store::check_url(options.url);
  } catch (const ConfigError& error) {
    keys.reject("store.url", error.what());
    keys.conceal("store.url");
  }
  return options;
}

scheduler::Settings read_tuning(config::Settings& keys, const process::Catalog& catalog) {
  scheduler::Settings settings;
  const int cores = std::min(throttling::usable_cores("/"), most_threads / 2);
  settings.threads = static_cast<int>(keys.integer("MaxThreads", 2L * cores, 1, most_threads));
  settings.reschedule_interval =
      keys.duration("ReschedulingInterval", settings.reschedule_interval, milliseconds(10));
  for (int queue = 1; queue <= queue_count; ++queue) {
    settings.queues.of(queue) = read_queue(keys, queue, settings.reschedule_interval);
  }
  check_threads(keys, settings, catalog);

  settings.by_weight = keys.boolean("DistributionOnWeight", false);
  settings.threshold = keys.decimal("DistributionThreshold", settings.by_weight ? 20 : 10, 0, 100);
  settings.site_threshold = keys.decimal("CrossSiteThreshold", settings.site_threshold, 0, 100);
  settings.announce_interval =
      keys.duration("MULTICAST_INTERVAL", settings.announce_interval, milliseconds(10));
  settings.switch_interval = keys.duration("SWITCH_INTERVAL", settings.switch_interval);
  return settings;
}

namespace {

void note_odbc_databases(const std::vector<agents::AgentSettings>& all, std::vector<Note>& notes) {
  for (const agents::AgentSettings& agent : all) {
    if (const std::string fault = agents::driver_fault(agent); !fault.empty()) {
      notes.push_back(
          {Note::Severity::warning, fmt::format("agent.{}.database: {}", agent.id, fault)});
    }
    if (store::odbc::is_odbc_url(agent.database)) {
      notes.push_back(
          {Note::Severity::info, fmt::format("agent {} uses ODBC, through which it cannot keep "
                                             "another cluster from running the same jobs",
                                             agent.id)});
    }
  }
}

/// Reads every key. `load_plugins` may add to `extensions`.
Configuration read_all(config::Settings& keys, const Extensions& extensions, const LogSink& log,
                       const std::function<void(Configuration&)>& load_plugins) {
  Configuration result;
  result.base_port = static_cast<int>(keys.integer("node.basePort", 7700, 1, 65534));
  const std::string name = read_name(keys, "node.name", default_node_name(result.base_port));
  result.cluster = {.node = name, .name = read_name(keys, "cluster.name", "covey"), .log = log};
  result.store = read_store(keys);
  result.store.cluster = result.cluster.name;
  result.cluster.shared_store = result.store.url != "memory";
  check_channel_names(keys, result.cluster);
  result.sealed_by_store = read_channels(keys, result.base_port, result.cluster, result.notes);
  result.token = read_token(keys);
  result.admin = read_admin_options(keys, result.base_port, !result.token.empty());

  result.throttling = throttling::read_settings(keys);
  result.plugins = runtime::read_plugin_settings(keys, name, result.cluster.shared_store);
  try {
    load_plugins(result);
  } catch (const ConfigError& error) {
    keys.reject("node.plugins", error.what());
  }
  const auto secrets = std::make_shared<runtime::SecretVariables>();
  result.catalog = process::read_processes(keys, extensions, secrets, result.notes);
  result.agents = agents::read_agents(keys, result.store.url, extensions.agents, secrets);
  note_odbc_databases(result.agents, result.notes);
  result.sources = intake::read_settings(keys, result.cluster.shared_store);
  if (!result.sources.intakes.empty()) {
    const auto files = own_files(keys, result.store.url);
    for (auto& [id, intake] : result.sources.intakes) intake.own_files = files;
  }
  for (std::string& text : undefined_processes(result))
    result.notes.push_back({Note::Severity::warning, std::move(text)});

  scheduler::Settings& settings = result.scheduler = read_tuning(keys, result.catalog);
  note_slow_rescheduling(settings, result.notes);
  settings.node = name;
  settings.site = read_name(keys, "node.site", "");
  settings.policy = read_policy(keys, extensions);
  settings.lease = keys.duration("node.lease", settings.lease, milliseconds(500));
  result.store.renewal_timeout = std::max(result.store.renewal_timeout, settings.lease / 3);
  settings.offer_timeout =
      keys.duration("node.offerTimeout", settings.offer_timeout, milliseconds(10));
  settings.retention = read_retention(keys);
  settings.max_interruptions = static_cast<int>(
      keys.integer("process.maxInterruptions", settings.max_interruptions, 1, 1000));
  *secrets = keys.secret_variables();
  return result;
}

}  // namespace

Configuration read_configuration(config::Settings& keys, Extensions& extensions,
                                 const LogSink& log) {
  return read_all(keys, extensions, log, [&](Configuration& result) {
    result.local_plugins = runtime::load_plugins(result.plugins, extensions, log);
  });
}

Configuration reread_configuration(config::Settings& keys, const Extensions& extensions) {
  // All keys are read, since any of them may name a secret that steps must not inherit.
  Configuration result = read_all(keys, extensions, {}, [](const auto&) {});
  keys.check();
  return result;
}

std::vector<std::string> undefined_processes(const Configuration& configuration) {
  std::vector<std::string> found;
  const auto look = [&](const char* family, const std::string& id, const std::string& process) {
    if (process.empty() || configuration.catalog.contains(process)) return;
    found.push_back(
        fmt::format("{}.{}.process: this node defines no process named {}, so nothing "
                    "starts unless it is deployed or another node defines it",
                    family, id, process));
  };
  for (const auto& [id, each] : configuration.sources.intakes)
    look("intake", id, each.rule.process);
  for (const auto& [id, rule] : configuration.sources.schedules) look("schedule", id, rule.process);
  return found;
}

}  // namespace covey::node
