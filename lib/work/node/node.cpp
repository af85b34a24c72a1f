#include "covey/node.h"

#include <fmt/format.h>

#include <condition_variable>
#include <mutex>

#include "agents/sql/store_probe.h"
#include "cluster/store_link.h"
#include "node/agent_control.h"
#include "node/cluster_controls.h"
#include "node/configuration.h"
#include "node/deployer.h"
#include "node/instances.h"
#include "node/intake_control.h"
#include "node/migration_report.h"
#include "node/missing_nodes.h"
#include "node/pauses.h"
#include "node/plugins/deployments.h"
#include "node/plugins/plugin_follower.h"
#include "node/reloader.h"
#include "node/steering.h"
#include "node/submitter.h"
#include "node/tuner.h"
#include "runtime/http_handler.h"
#include "store/sql/connection_pool.h"

namespace covey {
namespace {

using scheduler::Scheduler;

constexpr Duration upkeep_interval = std::chrono::seconds(1);

TimePoint deadline_in(Duration timeout) {
  return Clock::now() + std::min<Duration>(timeout, std::chrono::years(100));
}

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

class Node::Impl {
 public:
  Impl(NodeOptions& options, config::Settings& keys)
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

  ~Impl() { stop(); }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;

  void start() {
    if (started_.exchange(true)) throw Error("a node starts only once");
    try {
      join();
    } catch (...) {
      const bool interrupted = is(draining_) || is(stopping_);
      stop();
      if (!interrupted) throw;
    }
  }

  void drain() {
    if (!is(draining_)) log(LogLevel::info, "draining");
    set(draining_);
    loop.with_scheduler([](Scheduler& scheduler) { scheduler.drain(); });
    loop.start();
  }

  bool wait_stopped(TimePoint deadline) {
    {
      std::unique_lock lock(state_mutex_);
      if (!changed_.wait_until(lock, deadline, [&] { return left_; })) return false;
    }
    throw_failure();
    return true;
  }

  void stop() {
    const std::lock_guard lock(stop_mutex_);
    set(stopping_);
    loop.stop();
    if (maintainer_.joinable()) maintainer_.join();
  }

  ClusterStatus status() {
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

  const LogSink log;
  Extensions extensions;
  node::Configuration configuration;
  node::LiveTokens tokens;
  const std::string holder =
      runtime::holder_name(configuration.cluster.node, store::random_identity());
  cluster::StoreLink store_link;
  store::ClusterMemory* memory = nullptr;  ///< The store's backend, if it is of this kind.
  store::Store store;
  cluster::Cluster cluster;
  node::EventLoop loop;
  node::StoredVersions versions;
  node::Submitter submitter;
  node::Instances instances;
  node::ClusterControls controls;
  node::Deployer deployer;
  node::Tuner tuner;
  node::Reloader reloader;
  node::PluginFollower plugins;
  node::Pauses pauses;
  node::Steering steering;
  node::MissingNodes missing;
  node::AgentControl agents;
  node::IntakeControl sources;

 private:
  store::Store open_store() {
    if (configuration.store.url != "memory") return store::Store(configuration.store);
    auto backend = std::make_unique<store::ClusterMemory>(configuration.cluster.node,
                                                          configuration.store.cluster,
                                                          store::random_first_id(), store_link);
    memory = backend.get();
    return store::Store(std::move(backend));
  }

  cluster::Options cluster_options() {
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

  node::StateMachines::Options machine_options() {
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

  void join() {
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

  /// Waits until no node of the previous release is in the view. With memory stores there are no
  /// shared leases that would show such nodes.
  void stand_by() {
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

  void check_store() {
    std::vector<std::string> warnings;
    runtime::attempt([&](store::Store& own) { warnings = own.warnings(); }, store);
    for (const std::string& warning : warnings) log(LogLevel::warning, warning);
    const std::lock_guard lock(state_mutex_);
    store_warnings_ = std::move(warnings);
  }

  std::string await_channel_key() {
    for (;;) {
      try {
        return store::channel_key(store);
      } catch (const store::Unreachable&) {
        if (await([&] { return draining_ || stopping_ || ended_; })) throw;
      }
    }
  }

  /// Looks after the channels, the tokens and the idle connections, and leaves the cluster once the
  /// scheduler has ended.
  void maintain() {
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

  void obey(const node::Order& order) {
    if (order.pause) pauses.obey(*order.pause);
    if (!order.settings.empty()) tuner.change(order.settings);
  }

  void throw_failure() {
    const std::string failure = loop.failure();
    if (!failure.empty()) throw Error(failure);
    cluster.throw_failure();
  }

  void set(bool& flag) {
    const std::lock_guard lock(state_mutex_);
    flag = true;
    changed_.notify_all();
  }

  bool is(const bool& flag) {
    const std::lock_guard lock(state_mutex_);
    return flag;
  }

  template <typename Condition>
  bool await(Condition condition) {
    std::unique_lock lock(state_mutex_);
    return changed_.wait_for(lock, upkeep_interval, condition);
  }

  std::atomic<bool> started_{false};
  std::mutex stop_mutex_;
  std::mutex state_mutex_;
  std::condition_variable changed_;
  std::vector<std::string> store_warnings_;
  bool draining_ = false;
  bool stopping_ = false;
  bool ended_ = false;  ///< Set once the event loop has ended.
  bool left_ = false;
  std::thread maintainer_;
};

Node::Node(NodeOptions options) {
  config::Settings keys = config::Settings::load(options.config, options.settings);
  impl_ = std::make_unique<Impl>(options, keys);
}

Node::~Node() = default;

node::AdminOptions Node::admin_options() const {
  node::AdminOptions options = impl_->configuration.admin;
  options.tokens = [this] { return impl_->tokens.current(); };
  options.can_change = node::LiveSettings::can_change;
  options.node_log = impl_->log;
  return options;
}

void Node::start() {
  impl_->start();
}

void Node::drain() {
  impl_->drain();
}

bool Node::wait_stopped(Duration timeout) {
  return impl_->wait_stopped(deadline_in(timeout));
}

void Node::stop() {
  impl_->stop();
}

const std::string& Node::name() const {
  return impl_->cluster.node();
}

bool Node::ready() const {
  return !impl_->loop.ended() && !impl_->submitter.failing() &&
         impl_->loop.with_scheduler([](Scheduler& scheduler) {
           return scheduler.phase() == Scheduler::Phase::open &&
                  scheduler.store_trouble().empty() && scheduler.obstacles().shortage().empty();
         });
}

ClusterStatus Node::status() const {
  return impl_->status();
}

bool Node::forget_node(const std::string& name) {
  return impl_->missing.forget(name);
}

ProcessGraph Node::graph(const std::string& process, std::int64_t version) {
  return impl_->versions.graph(process, version);
}

std::optional<ProcessGraph> Node::graph(InstanceId id) {
  return impl_->versions.graph(id);
}

void Node::override_process(const std::string& process, const ProcessOverride& values) {
  impl_->deployer.override_process(process, values);
}

ProcessOverride Node::process_override(const std::string& process) {
  return impl_->deployer.process_override(process);
}

std::map<std::string, std::string> Node::tuning(const std::string& node) {
  return impl_->steering.tuning(node);
}

std::vector<ProcessInfo> Node::processes() const {
  return impl_->versions.processes();
}

Deployed Node::deploy(const Deployment& deployment) {
  return impl_->deployer.deploy(deployment);
}

bool Node::undeploy(const std::string& process) {
  return impl_->deployer.undeploy(process);
}

std::optional<std::string> Node::process_data(InstanceId id) {
  return impl_->instances.process_data(id);
}

std::vector<ProcessVersion> Node::versions(const std::string& process) {
  return impl_->versions.list(process);
}

std::vector<std::string> Node::reload() {
  return impl_->reloader.reload();
}

Agents& Node::agents() {
  return impl_->agents;
}

Intakes& Node::intakes() {
  return impl_->sources.intakes();
}

Schedules& Node::schedules() {
  return impl_->sources.schedules();
}

Controls& Node::controls() {
  return impl_->controls;
}

std::map<std::string, std::string> Node::settings() const {
  return impl_->tuner.shown();
}

std::vector<Receipt> Node::submit(std::vector<Submission> submissions, Duration patience) {
  return impl_->submitter.submit(std::move(submissions), deadline_in(patience));
}

InstanceId Node::submit(const std::string& process, std::string document) {
  return submit({{process, Bytes(std::move(document))}}).front().id;
}

std::vector<Instance> Node::wait(const std::vector<InstanceId>& ids, Duration timeout) {
  return impl_->instances.wait(ids, deadline_in(timeout));
}

std::vector<Instance> Node::list(const InstanceFilter& filter, const InstancePage& page) {
  return impl_->instances.list(filter, page);
}

std::optional<Instance> Node::find(InstanceId id) {
  std::vector<Instance> found = list({.ids = {id}});
  return found.empty() ? std::nullopt : std::optional(std::move(found.front()));
}

std::map<InstanceState, std::int64_t> Node::count(const InstanceFilter& filter) {
  return impl_->instances.count(filter);
}

std::int64_t Node::count_up_to(const InstanceFilter& filter, std::int64_t most) {
  return impl_->instances.count_up_to(filter, most);
}

std::vector<InstanceEvent> Node::history(InstanceId id) {
  return impl_->instances.history(id);
}

std::optional<Bytes> Node::document(InstanceId id) {
  return impl_->instances.document(id, &store::Instance::document);
}

std::optional<Bytes> Node::original(InstanceId id) {
  return impl_->instances.document(id, &store::Instance::original);
}

std::optional<Bytes> Node::input(InstanceId id, std::size_t event) {
  return impl_->instances.input(id, event);
}

bool Node::correct(InstanceId id, Bytes document) {
  return impl_->instances.correct(id, std::move(document));
}

std::size_t Node::skip(const InstanceFilter& filter) {
  return impl_->instances.control(filter, scheduler::Action::skip);
}

std::size_t Node::resume(const InstanceFilter& filter) {
  return impl_->instances.control(filter, scheduler::Action::resume);
}

std::size_t Node::restart(const InstanceFilter& filter) {
  return impl_->instances.control(filter, scheduler::Action::restart);
}

std::size_t Node::terminate(const InstanceFilter& filter) {
  return impl_->instances.control(filter, scheduler::Action::terminate);
}

std::size_t Node::move(const InstanceFilter& filter, const MoveTarget& target) {
  return impl_->instances.move(filter, target);
}

std::vector<Steered> Node::pause_queue(int queue, bool paused, const std::string& node,
                                       std::optional<Duration> time) {
  std::vector<Steered> outcomes =
      impl_->pauses.give(impl_->steering, {queue, paused ? node::pause_end(time) : 0}, node);
  // A shared store tells the others.
  if (node == all_nodes && !impl_->store.shared()) node::add_unreached(outcomes, status());
  return outcomes;
}

std::vector<Steered> Node::configure(const std::map<std::string, std::string>& settings,
                                     const std::string& node) {
  std::vector<Steered> outcomes = impl_->steering.give({settings}, node);
  if (node == all_nodes) node::add_unreached(outcomes, status());
  return outcomes;
}

DeployedPlugin Node::deploy_plugin(const std::string& name, std::string_view library,
                                   const std::string& sha256) {
  return node::deploy_plugin(impl_->store, name, library, sha256);
}

bool Node::remove_plugin(const std::string& name) {
  return node::remove_plugin(impl_->store, name);
}

std::vector<DeployedPlugin> Node::plugins() {
  return node::list_plugins(impl_->store);
}

std::int64_t Node::write_audit(AuditEntry entry) {
  return impl_->instances.write_audit(std::move(entry));
}

std::vector<AuditEntry> Node::audit(const InstancePage& page) {
  return impl_->instances.audit(page);
}

}  // namespace covey
