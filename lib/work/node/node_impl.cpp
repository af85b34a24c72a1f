#include "node/node_impl.h"

#include <fmt/format.h>

#include "agents/sql/store_probe.h"
#include "node/migration_report.h"
#include "runtime/http_handler.h"
#include "store/sql/connection_pool.h"

namespace covey {
namespace {

using scheduler::Scheduler;

LogSink never_throwing(LogSink sink) {
  return [sink = std::move(sink)](LogLevel level, std::string_view text) {
    try {
      if (sink) sink(level, text);
    } catch (...) {  // NOLINT(bugprone-empty-catch): there is nowhere to report it
    }
  };
}

node::Configuration checked(config::Settings& keys, Extensions& extensions, const LogSink& log) {
  node::Configuration configuration = node::read_configuration(keys, extensions, log);
  keys.check();
  node::log_not_carried_over(keys, log);
  return configuration;
}

}  // namespace

Node::Impl::Impl(NodeOptions& options, config::Settings& keys)
    : log(never_throwing(std::move(options.log))),
      extensions(std::move(options.extensions)),
      configuration(checked(keys, extensions, log)),
      tokens(configuration.token, log),
      store(open_store()),
      cluster(cluster_options()),
      loop(machine_options(), cluster, store, log, [this] { set(ended_); }),
      versions(loop, store, log),
      submitter(cluster.node(), loop, store, versions, log),
      instances(cluster.node(), loop, store, versions),
      controls(cluster.node(), loop, store, versions),
      deployer(cluster.node(), loop, store, versions),
      tuner(keys, configuration.throttling, loop, log),
      reloader(options, extensions, tuner, loop, versions, log),
      plugins(configuration, extensions, options.tool, holder, store, tuner, log),
      pauses(loop, store, log),
      steering(
          cluster, loop.pool(), tokens, [this](const node::Order& order) { obey(order); },
          [this] { return tuner.changeable(); }),
      missing(cluster, store, configuration.scheduler.site),
      agents(loop, store),
      sources(loop, store, submitter),
      maintainer_([this] { maintain(); }) {
  if (memory != nullptr) store_link.attach(cluster, *memory);
}

void Node::Impl::start() {
  if (started_.exchange(true)) throw Error("a node starts only once");
  try {
    join();
  } catch (...) {
    const bool interrupted = is(draining_) || is(stopping_);
    stop();
    if (!interrupted) throw;
  }
}

void Node::Impl::drain() {
  if (!is(draining_)) log(LogLevel::info, "draining");
  set(draining_);
  loop.with_scheduler([](Scheduler& scheduler) { scheduler.drain(); });
  loop.start();
}

bool Node::Impl::wait_stopped(TimePoint deadline) {
  {
    std::unique_lock lock(state_mutex_);
    if (!changed_.wait_until(lock, deadline, [&] { return left_; })) return false;
  }
  throw_failure();
  return true;
}

void Node::Impl::stop() {
  const std::lock_guard lock(stop_mutex_);
  set(stopping_);
  loop.stop();
  if (maintainer_.joinable()) maintainer_.join();
}

ClusterStatus Node::Impl::status() {
  ClusterStatus status =
      loop.with_scheduler([](Scheduler& scheduler) { return scheduler.status(); });
  status.store = store.location();
  cluster.describe(status);
  missing.describe(status);
  status.agents_elsewhere =
      loop.with_agents([](agents::Engine& engine) { return engine.agents_elsewhere(); });
  if (std::string fault = tokens.fault(); !fault.empty()) status.warnings.push_back(fault);
  {
    const std::lock_guard lock(state_mutex_);
    std::ranges::copy(store_warnings_, std::back_inserter(status.warnings));
  }
  std::ranges::move(loop.with_scheduler(std::mem_fn(&Scheduler::rule_warnings)),
                    std::back_inserter(status.warnings));
  std::ranges::move(plugins.warnings(), std::back_inserter(status.warnings));
  std::ranges::move(loop.with_agents([](agents::Engine& engine) { return engine.warnings(); }),
                    std::back_inserter(status.warnings));
  sources.add_warnings(status);
  std::ranges::move(tuner.faults(), std::back_inserter(status.warnings));
  return status;
}

store::Store Node::Impl::open_store() {
  if (configuration.store.url != "memory") return store::Store(configuration.store);
  auto backend = std::make_unique<store::ClusterMemory>(configuration.cluster.node,
                                                        configuration.store.cluster,
                                                        store::random_first_id(), store_link);
  memory = backend.get();
  return store::Store(std::move(backend));
}

cluster::Options Node::Impl::cluster_options() {
  cluster::Options options = configuration.cluster;
  options.identity = store.identity();
  options.holder = holder;
  options.shared_store = store.shared();
  // Without its channels the node could still run work, but nobody would see it or hand it any.
  options.on_failure = [this] { drain(); };
  // Where the store is shared, its lease keeps names unique.
  if (!store.shared()) options.namesake_patience = configuration.scheduler.lease;
  return options;
}

node::StateMachines::Options Node::Impl::machine_options() {
  node::StateMachines::Options options{
      holder,
      configuration.scheduler,
      configuration.catalog,
      {configuration.agents, configuration.store.url, store.identity(), store.shared()}};
  options.scheduler.store_outlives_node = store.shared();
  options.sources = {configuration.sources, store.identity()};
  agents::settle_default_queues(options.agents.agents, configuration.store.url);
  for (const agents::AgentSettings& agent : options.agents.agents) store.open_agent(agent.id);
  return options;
}

void Node::Impl::join() {
  log(LogLevel::info, fmt::format("node {} uses the store {}", cluster.node(), store.location()));
  for (const Note& note : configuration.notes) {
    log(note.severity == Note::Severity::warning ? LogLevel::warning : LogLevel::info, note.text);
  }
  loop.start();
  loop.wait([](Scheduler& scheduler) { return scheduler.phase() != Scheduler::Phase::claiming; });
  throw_failure();
  if (is(draining_) || is(stopping_)) return;
  tuner.start_throttles(extensions);
  plugins.start();
  while (!plugins.await_loaded(upkeep_interval)) {
    if (is(draining_) || is(stopping_)) return throw_failure();
  }
  cluster.connect(configuration.sealed_by_store ? await_channel_key() : "");
  if (memory != nullptr) {
    stand_by();
    memory->adopt_pauses();
    pauses.obey_stored();
  }
  check_store();
  missing.start();
  loop.post([](Scheduler& scheduler) { scheduler.open(); });
  loop.wait([](Scheduler& scheduler) { return scheduler.phase() >= Scheduler::Phase::open; });
  log(LogLevel::info, fmt::format("node {} is ready", cluster.node()));
}

void Node::Impl::stand_by() {
  std::vector<std::string> logged;
  for (std::vector<std::string> old; !(old = cluster.previous_release_nodes()).empty();) {
    if (std::exchange(logged, old) != old) {
      log(LogLevel::warning,
          fmt::format("standing by: nodes of the previous release are in this cluster ({}). "
                      "Drain them; this node starts when the last has gone",
                      fmt::join(old, ", ")));
    }
    if (await([&] { return draining_ || stopping_ || ended_; })) return;
  }
}

void Node::Impl::check_store() {
  std::vector<std::string> warnings;
  runtime::attempt([&](store::Store& own) { warnings = own.warnings(); }, store);
  for (const std::string& warning : warnings) log(LogLevel::warning, warning);
  const std::lock_guard lock(state_mutex_);
  store_warnings_ = std::move(warnings);
}

std::string Node::Impl::await_channel_key() {
  for (;;) {
    try {
      return store::channel_key(store);
    } catch (const store::Unreachable&) {
      if (await([&] { return draining_ || stopping_ || ended_; })) throw;
    }
  }
}

void Node::Impl::maintain() {
  while (!await([&] { return ended_; })) {
    cluster.maintain();
    store::sql::ConnectionPool::close_idle();
    runtime::HttpHandler::close_idle();
    tokens.refresh();
  }
  set(stopping_);
  missing.stop(loop.failure().empty() && loop.with_scheduler([](Scheduler& scheduler) {
    return scheduler.store_trouble().empty();
  }));
  cluster.close();
  plugins.stop();
  tuner.stop_throttles();
  set(left_);
}

void Node::Impl::obey(const node::Order& order) {
  if (order.pause) pauses.obey(*order.pause);
  if (!order.settings.empty()) tuner.change(order.settings);
}

void Node::Impl::throw_failure() {
  const std::string failure = loop.failure();
  if (!failure.empty()) throw Error(failure);
  cluster.throw_failure();
}

void Node::Impl::set(bool& flag) {
  const std::lock_guard lock(state_mutex_);
  flag = true;
  changed_.notify_all();
}

bool Node::Impl::is(const bool& flag) {
  const std::lock_guard lock(state_mutex_);
  return flag;
}

}  // namespace covey
