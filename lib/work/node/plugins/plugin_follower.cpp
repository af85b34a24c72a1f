#include "node/plugins/plugin_follower.h"

#include <fmt/core.h>

#include <algorithm>
#include <future>
#include <system_error>

#include "base/secrets.h"
#include "config/values.h"
#include "node/plugins/deployments.h"
#include "node/plugins/plugin_set.h"
#include "node/plugins/trial.h"
#include "runtime/environment_fault.h"
#include "store/plugin_tables.h"
#include "work/plugins.pb.h"

namespace covey::node {
namespace {

constexpr Duration plugin_poll_interval = std::chrono::seconds(1);
constexpr Duration plugin_retry_interval = std::chrono::seconds(10);
/// Each build keeps its memory and a descriptor until the process ends.
constexpr int max_plugin_builds = 256;
constexpr std::size_t max_plugin_detail_bytes = 1000;

/// What has become of a plug-in's latest deployment on this node.
struct PluginOutcome {
  std::string deployment;
  wire::PluginReport::Stage stage = wire::PluginReport::LOADING;
  std::string detail;
  TimePoint retry = TimePoint::max();
  bool clashes = false;  ///< It is tried again when another deployed plug-in changes.
};

/// A plug-in's own words go to the log and the store, and may quote its settings.
std::string fit_to_report(std::string text, const PluginContext& context) {
  for (const auto& [key, value] : context.settings) {
    if (config::names_a_secret(key)) mask_secret(text, value, config::mask);
  }
  text = config::mask_passwords(text).substr(0, max_plugin_detail_bytes);
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' '; }, ' ');
  return text;
}

/// A plug-in may hang here although it has passed its trial. Its thread is then left behind.
Extensions load_in_time(std::string library, const runtime::PluginSettings& settings) {
  std::packaged_task load([library = std::move(library), context = settings.context]() mutable {
    return runtime::load_plugin_from_memory(std::move(library), context);
  });
  std::future<Extensions> loaded = load.get_future();
  std::thread(std::move(load)).detach();
  if (loaded.wait_for(settings.timeout) == std::future_status::ready) return loaded.get();
  throw Error("it passed its trial, but timed out while loading into the node");
}

std::string plugin_warning(const std::string& name, const PluginOutcome& outcome) {
  const bool loaded = outcome.stage == wire::PluginReport::LOADED;
  return fmt::format("the deployed plug-in {} {}: {}", name,
                     loaded ? "applies only in part" : "is not loaded", outcome.detail);
}

}  // namespace

class PluginFollower::Impl {
 public:
  Impl(const Configuration& configuration, const Extensions& local, std::string tool,
       std::string holder, store::Store& store, Tuner& tuner, const LogSink& log)
      : settings_(configuration.plugins),
        tool_(std::move(tool)),
        holder_(std::move(holder)),
        tables_(*store.plugins()),
        tuner_(tuner),
        log_(log),
        in_force_(local, configuration.local_plugins) {}

  void start() {
    const std::lock_guard lock(mutex_);
    if (!stopping_) thread_ = std::thread([this] { run(); });
  }

  bool await_loaded(Duration timeout) {
    std::unique_lock lock(mutex_);
    return changed_.wait_for(lock, timeout, [&] { return loaded_; });
  }

  void stop() {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    changed_.notify_all();
    if (thread_.joinable()) thread_.join();
  }

  std::vector<std::string> warnings() const {
    const std::lock_guard lock(mutex_);
    std::vector<std::string> lines = warnings_;
    if (!trouble_.empty()) lines.push_back(trouble_);
    return lines;
  }

 private:
  void run() {
    std::unique_lock lock(mutex_);
    while (!stopping_) {
      const bool was_troubled = !trouble_.empty();
      lock.unlock();
      bool complete = false;
      std::string trouble;
      try {
        complete = follow();
      } catch (const std::exception& error) {
        trouble = fmt::format("the deployed plug-ins cannot be checked: {}", error.what());
        if (!was_troubled) log_(LogLevel::warning, trouble);
      }
      lock.lock();
      trouble_ = std::move(trouble);
      loaded_ |= complete;
      changed_.notify_all();
      changed_.wait_for(lock, plugin_poll_interval, [&] { return stopping_.load(); });
    }
  }

  /// Returns whether every plug-in has an outcome. What is in force stays so if the store throws.
  bool follow() {
    if (!recalled_) recall_crashes();
    publish();
    const std::vector<store::Plugin> stored = tables_.list();
    drop_all_but(stored);
    bool complete = true;
    for (const store::Plugin& plugin : stored) {
      const auto known = outcomes_.find(plugin.name);
      if (known == outcomes_.end() || known->second.deployment != plugin.deployment ||
          known->second.stage == wire::PluginReport::LOADING ||
          Clock::now() >= known->second.retry) {
        complete &= attempt(plugin);
      }
      publish();
    }
    return complete;
  }

  /// A plug-in that took the node down while loading would otherwise do so at each start.
  void recall_crashes() {
    for (const store::PluginReport& stored : tables_.reports()) {
      wire::PluginReport report;
      if (stored.node != settings_.context.node || !report.ParseFromString(stored.data)) continue;
      for (const auto& entry : report.entries()) {
        if (entry.stage() != wire::PluginReport::LOADING &&
            entry.stage() != wire::PluginReport::CRASHED)
          continue;
        conclude(entry.name(), {entry.deployment(), wire::PluginReport::CRASHED,
                                "this node ended while loading it; deploy it again to retry"});
      }
    }
    recalled_ = true;
  }

  void drop_all_but(const std::vector<store::Plugin>& stored) {
    for (auto next = outcomes_.begin(); next != outcomes_.end();) {
      const auto each = next++;
      const std::string name = each->first;
      if (std::ranges::count(stored, name, &store::Plugin::name) > 0) continue;
      outcomes_.erase(each);
      if (!in_force_.remove(name)) continue;
      apply();
      log_(LogLevel::info, fmt::format("the deployed plug-in {} has been removed; its code stays "
                                       "in memory, unused, until the node restarts",
                                       name));
    }
    publish();
  }

  /// Returns false if the plug-in was replaced meanwhile, or the node is stopping.
  bool attempt(const store::Plugin& plugin) {
    if (const auto* build = in_force_.find(plugin.name); build && build->digest == plugin.digest) {
      conclude(plugin.name, {plugin.deployment, wire::PluginReport::LOADED, build->unused});
      return true;
    }
    std::optional<std::string> library = stopping_ ? std::nullopt : tables_.library(plugin);
    if (!library) return false;
    PluginOutcome failure{plugin.deployment, wire::PluginReport::FAILED};
    if (passes(failure, [&] { examine(plugin, *library); })) {
      outcomes_[plugin.name] = {plugin.deployment, wire::PluginReport::LOADING};
      publish();
      if (passes(failure, [&] { load(plugin, std::move(*library)); })) return true;
    } else if (stopping_) {
      return false;
    }
    if (in_force_.find(plugin.name))
      failure.detail += "; the previous build stays in use until this node restarts";
    conclude(plugin.name, std::move(failure));
    return true;
  }

  /// Calls `stage`, and notes in `failure` what it throws.
  bool passes(PluginOutcome& failure, const std::function<void()>& stage) const {
    try {
      stage();
      return true;
    } catch (const std::exception& error) {
      failure.detail = fit_to_report(error.what(), settings_.context);
      failure.clashes = dynamic_cast<const DeployedNameClash*>(&error) != nullptr;
      const bool machine_at_fault = !dynamic_cast<const Error*>(&error) ||
                                    dynamic_cast<const runtime::EnvironmentFault*>(&error);
      if (machine_at_fault) failure.retry = Clock::now() + plugin_retry_interval;
      return false;
    }
  }

  /// Runs none of the plug-in's code in this process.
  void examine(const store::Plugin& plugin, const std::string& library) const {
    in_force_.check_name(plugin.name);
    if (plugin_digest(library) != plugin.digest)
      throw Error("what the store holds does not match its SHA-256; deploy it again");
    if (builds_ >= max_plugin_builds)
      throw Error(fmt::format("this node has loaded {} builds; restart it", max_plugin_builds));
    try_plugin(tool_, library, settings_, tuner_.snapshot(), stopping_);
  }

  void load(const store::Plugin& plugin, std::string library) {
    ++builds_;
    const PluginSet::Build& build =
        in_force_.add(plugin.name, plugin.digest, load_in_time(std::move(library), settings_));
    apply();
    log_(LogLevel::info,
         fmt::format("loaded the deployed plug-in {} (SHA-256 {})", plugin.name, plugin.digest));
    conclude(plugin.name, {plugin.deployment, wire::PluginReport::LOADED, build.unused});
  }

  void apply() {
    tuner_.set_deployed(in_force_.combined());
    for (auto& [name, outcome] : outcomes_) {
      if (outcome.clashes) outcome.retry = {};
    }
  }

  void conclude(const std::string& name, PluginOutcome outcome) {
    const PluginOutcome before = std::exchange(outcomes_[name], outcome);
    const bool repeated =
        before.deployment == outcome.deployment && before.detail == outcome.detail;
    if (!repeated && !outcome.detail.empty())
      log_(LogLevel::warning, plugin_warning(name, outcome));
  }

  /// Says which of a loaded plug-in's throttles throws or hangs, if any.
  std::string throttle_fault(const std::string& name) const {
    const PluginSet::Build* build = in_force_.find(name);
    if (build == nullptr) return {};
    for (const auto& [throttle, unused] : build->extensions.throttles) {
      const std::string fault = tuner_.fault_of(throttle);
      if (fault.empty()) continue;
      return fit_to_report(
          fmt::format("it is loaded, but the node takes no work, since its throttle {} {}",
                      throttle, fault),
          settings_.context);
    }
    return {};
  }

  /// Shows the outcomes in this node's status and, if they have changed, in the store.
  void publish() {
    wire::PluginReport report;
    std::vector<std::string> lines;
    for (const auto& [name, outcome] : outcomes_) {
      wire::PluginReport::Entry& entry = *report.add_entries();
      entry.set_name(name);
      entry.set_deployment(outcome.deployment);
      entry.set_stage(outcome.stage);
      entry.set_detail(outcome.detail);
      if (!outcome.detail.empty()) lines.push_back(plugin_warning(name, outcome));
      // The status has such a fault already, from the checker.
      const std::string fault =
          outcome.stage == wire::PluginReport::LOADED ? throttle_fault(name) : "";
      if (fault.empty()) continue;
      entry.set_stage(wire::PluginReport::FAILED);
      entry.set_detail(fault);
    }
    {
      const std::lock_guard lock(mutex_);
      warnings_ = std::move(lines);
    }
    std::string data = report.SerializeAsString();
    if (published_ == data) return;
    published_.reset();  // A write that throws may have happened.
    tables_.report({settings_.context.node, holder_, data});
    published_ = std::move(data);
  }

  const runtime::PluginSettings settings_;
  const std::string tool_;
  const std::string holder_;
  store::PluginTables& tables_;
  Tuner& tuner_;
  const LogSink& log_;

  // Only the thread uses these.
  PluginSet in_force_;
  std::map<std::string, PluginOutcome> outcomes_;
  std::optional<std::string> published_;
  bool recalled_ = false;
  int builds_ = 0;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<bool> stopping_ = false;
  bool loaded_ = false;
  std::vector<std::string> warnings_;
  std::string trouble_;
  std::thread thread_;
};

PluginFollower::PluginFollower(const Configuration& configuration, const Extensions& local,
                               std::string tool, std::string holder, store::Store& store,
                               Tuner& tuner, const LogSink& log) {
  if (!configuration.plugins.accepts_deployed) return;
  impl_ = std::make_unique<Impl>(configuration, local, std::move(tool), std::move(holder), store,
                                 tuner, log);
}

PluginFollower::~PluginFollower() {
  stop();
}

void PluginFollower::start() {
  if (impl_) impl_->start();
}

bool PluginFollower::await_loaded(Duration timeout) {
  return !impl_ || impl_->await_loaded(timeout);
}

void PluginFollower::stop() {
  if (impl_) impl_->stop();
}

std::vector<std::string> PluginFollower::warnings() const {
  return impl_ ? impl_->warnings() : std::vector<std::string>();
}

}  // namespace covey::node
