#include "covey/node.h"

#include <fmt/core.h>

#include <condition_variable>
#include <mutex>

#include "agents/engine.h"
#include "node/configuration.h"
#include "node/instances.h"
#include "node/live_settings.h"
#include "node/processes.h"
#include "node/steering.h"
#include "throttling/checker.h"

namespace covey {
namespace {

using scheduler::Core;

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

/// A Sterling folder has hundreds of keys that mean nothing here, so only the first are named.
void report_ignored(const config::Settings& keys, const LogSink& log) {
  constexpr int most_named = 5;
  int ignored = 0;
  for (const config::KeyReport& key : keys.report()) {
    if (key.fate != config::KeyFate::ignored || key.code == config::KeyReason::overridden) continue;
    if (++ignored <= most_named) log(LogLevel::warning, key.to_string());
  }
  if (ignored <= most_named) return;
  log(LogLevel::warning, fmt::format("{} more keys are ignored; `covey config check` lists them",
                                     ignored - most_named));
}

node::Configuration checked(config::Settings& keys, Extensions& extensions, const LogSink& log) {
  node::Configuration configuration = node::read_configuration(keys, extensions, log);
  keys.check();
  report_ignored(keys, log);
  return configuration;
}

}  // namespace

class Node::Impl {
 public:
  Impl(NodeOptions& options, config::Settings& keys)
      : log(never_throwing(std::move(options.log))),
        extensions(std::move(options.extensions)),
        configuration(checked(keys, extensions, log)),
        token(configuration.token.load()),
        store(configuration.store),
        cluster(cluster_options()),
        runtime(scheduler_settings(), configuration.catalog, holder, cluster, store, log,
                [this] { set(ended_); }),
        instances(cluster.node(), runtime, store),
        steering(cluster, token, [this](const node::Order& order) { obey(order); }),
        agents({configuration.agents, configuration.store, configuration.scheduler.lease, log},
               cluster, store),
        live_(keys, cluster.node()),
        keeper_([this] { keep(); }) {}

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
    runtime.with_core([](Core& core) { core.drain(); });
    runtime.start();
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
    runtime.stop();
    agents.stop();
    if (keeper_.joinable()) keeper_.join();
  }

  ClusterStatus status() {
    ClusterStatus status = runtime.with_core([](Core& core) { return core.status(); });
    status.store = store.location();
    cluster.describe(status);
    const std::lock_guard lock(tuning_mutex_);
    if (!checker_) return status;
    for (std::string& fault : checker_->faults()) status.warnings.push_back(std::move(fault));
    return status;
  }

  std::map<std::string, std::string> settings() {
    const std::lock_guard lock(tuning_mutex_);
    return live_.shown();
  }

  const LogSink log;
  Extensions extensions;
  node::Configuration configuration;
  const std::string token;
  const std::string holder = store::random_identity();
  store::Store store;
  cluster::Cluster cluster;
  node::Runtime runtime;
  node::Instances instances;
  node::Steering steering;
  agents::Engine agents;

 private:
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

  scheduler::Settings scheduler_settings() const {
    scheduler::Settings settings = configuration.scheduler;
    settings.shared_store = store.shared();
    return settings;
  }

  void join() {
    log(LogLevel::info, fmt::format("node {} uses the store {}", cluster.node(), store.location()));
    for (const Note& note : configuration.notes) {
      log(note.severity == Note::Severity::warning ? LogLevel::warning : LogLevel::info, note.text);
    }
    runtime.start();
    runtime.wait([](Core& core) { return core.phase() != Core::Phase::claiming; });
    throw_failure();
    if (is(draining_) || is(stopping_)) return;
    start_checker();
    cluster.connect(configuration.sealed_by_store ? await_channel_key() : "");
    agents.start();
    runtime.post([](Core& core) { core.open(); });
    runtime.wait([](Core& core) { return core.phase() >= Core::Phase::open; });
    log(LogLevel::info, fmt::format("node {} is ready", cluster.node()));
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

  void start_checker() {
    const std::lock_guard lock(tuning_mutex_);
    if (is(stopping_)) return;
    checker_.emplace(configuration.throttling, extensions, log,
                     [this](std::optional<std::string> refusal) {
                       agents.set_throttled(refusal.has_value());
                       runtime.post([refusal](Core& core) { core.set_throttled(refusal); });
                     });
  }

  /// Looks after the channels, and leaves the cluster once the scheduler has ended.
  void keep() {
    while (!await([&] { return draining_ || ended_; })) cluster.maintain();
    if (is(draining_)) agents.drain();
    while (!await([&] { return ended_; })) cluster.maintain();
    set(stopping_);
    agents.stop();
    steering.stop();
    cluster.close();
    {
      const std::lock_guard lock(tuning_mutex_);
      checker_.reset();
    }
    set(left_);
  }

  void obey(const node::Order& order) {
    if (order.queue != 0) pause(order.queue, order.paused);
    if (order.settings.empty()) return;
    const std::lock_guard lock(tuning_mutex_);
    const node::LiveSettings::Tuning tuning = live_.change(order.settings, runtime.catalog());
    runtime.with_core([&](Core& core) { core.retune(tuning.scheduler); });
    if (tuning.throttling) {
      configuration.throttling = *tuning.throttling;
      if (checker_) checker_->reconfigure(*tuning.throttling);
    }
    for (const auto& [key, value] : order.settings) {
      log(LogLevel::info, fmt::format("{} is now {}", key, value));
    }
  }

  void pause(int queue, bool paused) {
    if (queue < 1 || queue > queue_count) throw ConfigError("queues are numbered from 1 to 9");
    runtime.with_core([&](Core& core) { core.pause(queue, paused); });
    log(LogLevel::info, fmt::format("queue {} is {}", queue, paused ? "paused" : "resumed"));
  }

  void throw_failure() {
    const std::string failure = runtime.with_core([](Core& core) { return core.failure(); });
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

  std::mutex tuning_mutex_;
  node::LiveSettings live_;
  std::optional<throttling::Checker> checker_;

  std::atomic<bool> started_{false};
  std::mutex stop_mutex_;
  std::mutex state_mutex_;
  std::condition_variable changed_;
  bool draining_ = false;
  bool stopping_ = false;
  bool ended_ = false;  ///< The scheduler has.
  bool left_ = false;
  std::thread keeper_;
};

Node::Node(NodeOptions options) {
  config::Settings keys = config::Settings::load(options.config, options.settings);
  impl_ = std::make_unique<Impl>(options, keys);
}

Node::~Node() = default;

node::AdminOptions Node::admin_options() const {
  node::AdminOptions options = impl_->configuration.admin;
  options.token = impl_->token;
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
  return !impl_->runtime.ended() && impl_->runtime.with_core([](Core& core) {
    return core.phase() == Core::Phase::open && core.store_trouble().empty();
  });
}

ClusterStatus Node::status() const {
  return impl_->status();
}

std::vector<ProcessInfo> Node::processes() const {
  std::vector<ProcessInfo> result;
  for (const auto& [name, process] : impl_->runtime.catalog()) {
    const auto level = static_cast<std::size_t>(process.recovery);
    result.push_back({name, {}, process.queue, process.weight, node::recovery_levels().at(level)});
    for (const auto& step : process.steps) result.back().steps.push_back(step.name);
  }
  return result;
}

Agents& Node::agents() {
  return impl_->agents;
}

std::map<std::string, std::string> Node::settings() const {
  return impl_->settings();
}

std::vector<Receipt> Node::submit(std::vector<Submission> submissions, Duration patience) {
  return impl_->instances.submit(std::move(submissions), deadline_in(patience));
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

std::vector<InstanceEvent> Node::history(InstanceId id) {
  return impl_->instances.history(id);
}

std::optional<Bytes> Node::document(InstanceId id) {
  return impl_->instances.document(id, &store::Instance::document);
}

std::optional<Bytes> Node::original(InstanceId id) {
  return impl_->instances.document(id, &store::Instance::original);
}

std::size_t Node::resume(const InstanceFilter& filter) {
  return impl_->instances.control(filter, store::Action::resume);
}

std::size_t Node::restart(const InstanceFilter& filter) {
  return impl_->instances.control(filter, store::Action::restart);
}

std::size_t Node::terminate(const InstanceFilter& filter) {
  return impl_->instances.control(filter, store::Action::terminate);
}

std::vector<Steered> Node::pause_queue(int queue, bool paused, const std::string& node) {
  if (queue < 1 || queue > queue_count) throw ConfigError("queues are numbered from 1 to 9");
  return impl_->steering.give({{}, queue, paused}, node);
}

std::vector<Steered> Node::configure(const std::map<std::string, std::string>& settings,
                                     const std::string& node) {
  return impl_->steering.give({settings}, node);
}

}  // namespace covey
