#include "throttling/checker.h"

#include <fmt/core.h>

#include <algorithm>
#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>
#include <utility>

#include "config/text.h"
#include "throttling/built_ins.h"

namespace covey::throttling {

struct Answer {
  std::optional<std::string> refusal;
  std::string fault;
};

namespace {

/// A reason is sent with every load announcement, so it is kept short.
constexpr std::size_t max_reason_bytes = 200;

std::string one_line(std::string text) {
  if (text.size() > max_reason_bytes) {
    std::size_t end = max_reason_bytes;
    while (end > 0 && (text[end] & 0xc0) == 0x80) --end;
    text.resize(end);
  }
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' '; }, ' ');
  return text;
}

Answer ask(const std::string& name, ThrottlingPlugin& plugin, const NodeSnapshot& node) {
  try {
    plugin.observe_node(node);
    if (plugin.accepts_new_jobs()) return {};
    const std::string reason = one_line(plugin.reason());
    return {.refusal = reason.empty() ? name : fmt::format("{}: {}", name, reason)};
  } catch (const std::exception& error) {
    return {.fault = "failed: " + one_line(error.what())};
  } catch (...) {
    return {.fault = "failed"};
  }
}

}  // namespace

enum class Origin { built_in, local, deployed };

/// What the checker knows about one plug-in. It exists for as long as that plug-in's thread runs.
struct PluginState {
  std::string name;
  Origin origin = Origin::local;
  const ThrottlingPlugin* plugin = nullptr;
  bool removed = false;
  /// When the plug-in was called, if that call has not yet returned.
  std::optional<TimePoint> asked;
  /// The result of the latest call that has returned.
  std::optional<Answer> answer;
};

/// The state that the checker shares with the plug-ins' threads. Each thread keeps it alive,
/// because the thread of a hanging plug-in may outlive the checker.
struct SharedState {
  void poll_plugin(std::list<PluginState>::iterator state,
                   std::shared_ptr<ThrottlingPlugin> plugin) {
    std::unique_lock lock(mutex);
    while (!state->removed) {
      const std::uint64_t settings_seen = settings_version;
      // The plug-in does not count as asked yet, so the checker's destructor waits for this.
      lock.unlock();
      const NodeSnapshot node = state->origin == Origin::built_in ? NodeSnapshot() : observer();
      lock.lock();
      const TimePoint began = state->asked.emplace(Clock::now());
      changed.notify_all();
      lock.unlock();
      Answer answer = ask(state->name, *plugin, node);
      lock.lock();
      state->answer = std::move(answer);
      state->asked.reset();
      changed.notify_all();
      wake_plugins.wait_until(lock, began + period,
                              [&] { return state->removed || settings_version != settings_seen; });
    }
    state->asked = Clock::now();  // Its destructor may hang too.
    changed.notify_all();
    lock.unlock();
    plugin.reset();
    lock.lock();
    plugins.erase(state);
    changed.notify_all();
  }

  bool hangs(const PluginState& state) const {
    return state.asked && Clock::now() >= *state.asked + timeout;
  }

  /// Waits until a plug-in's state changes, or until the next call could exceed its timeout.
  void await_change(std::unique_lock<std::mutex>& lock) {
    TimePoint until = Clock::now() + timeout;
    for (const PluginState& state : plugins) {
      if (state.asked && !hangs(state)) until = std::min(until, *state.asked + timeout);
    }
    changed.wait_until(lock, until);
  }

  Checker::Observer observer;
  std::mutex mutex;
  /// Wakes the checker when a plug-in's state changes.
  std::condition_variable changed;
  /// Wakes the plug-ins' threads when they are removed or the settings change.
  std::condition_variable wake_plugins;
  std::list<PluginState> plugins;
  Duration period{};
  Duration timeout{};
  std::uint64_t settings_version = 0;
};

struct Verdict {
  std::optional<std::string> refusal;
  /// What went wrong with each failing plug-in, by its name.
  std::map<std::string, std::string> faults;

  bool operator==(const Verdict&) const = default;
};

namespace {

/// Combines the latest answers of all plug-ins. Returns nothing while a plug-in has neither given
/// its first answer nor timed out.
std::optional<Verdict> combine_answers(const SharedState& shared) {
  Verdict verdict;
  std::vector<std::string> refusals;
  // A plug-in that throws or hangs counts as refusing work, because the cause may be the very
  // shortage that it watches for.
  const auto fail = [&](const PluginState& state, const std::string& fault) {
    verdict.faults[state.name] = fault;
    refusals.push_back(fmt::format("{} {}", state.name, fault));
  };
  for (const PluginState& state : shared.plugins) {
    if (state.removed) continue;
    if (shared.hangs(state)) {
      fail(state, "does not answer");
    } else if (!state.answer) {
      return std::nullopt;
    } else if (state.answer->refusal) {
      refusals.push_back(*state.answer->refusal);
    } else if (!state.answer->fault.empty()) {
      fail(state, state.answer->fault);
    }
  }
  if (!refusals.empty()) verdict.refusal = config::join(refusals, "; ");
  return verdict;
}

std::string fault_line(const std::string& name, const std::string& fault) {
  return fmt::format("the throttling plug-in {} {}", name, fault);
}

}  // namespace

class Checker::Impl {
 public:
  Impl(const Settings& settings, const Extensions& extensions, LogSink log, Listener listener,
       Observer observer)
      : local_hooks_(extensions.release_hooks),
        hooks_(local_hooks_),
        log_(std::move(log)),
        listener_(std::move(listener)) {
    shared_->observer = std::move(observer);
    reconfigure(settings);
    std::unique_lock lock(shared_->mutex);
    for (const auto& [name, plugin] : extensions.throttles)
      start_plugin(name, plugin, Origin::local);
    while (!(reported_ = combine_answers(*shared_))) shared_->await_change(lock);
    lock.unlock();
    report({}, *reported_);
    listener_(reported_->refusal);
    watcher_ = std::thread([this] { watch(); });
  }

  ~Impl() {
    std::unique_lock lock(shared_->mutex);
    stopping_ = true;
    for (PluginState& state : shared_->plugins) state.removed = true;
    shared_->wake_plugins.notify_all();
    shared_->changed.notify_all();
    const auto hangs = [&](const PluginState& state) { return shared_->hangs(state); };
    while (!std::ranges::all_of(shared_->plugins, hangs)) shared_->await_change(lock);
    lock.unlock();
    watcher_.join();
  }

  void reconfigure(const Settings& settings) {
    const std::lock_guard lock(shared_->mutex);
    settings_ = settings;
    restart_built_ins();
    shared_->period = settings.period;
    shared_->timeout = settings.timeout;
    ++shared_->settings_version;
    shared_->wake_plugins.notify_all();
    shared_->changed.notify_all();
  }

  void set_deployed(const Extensions& deployed) {
    std::unique_lock lock(shared_->mutex);
    Throttles added = deployed.throttles;
    for (PluginState& state : shared_->plugins) {
      if (state.origin != Origin::deployed || state.removed) continue;
      const auto same = added.find(state.name);
      state.removed = same == added.end() || same->second.get() != state.plugin;
      if (!state.removed) added.erase(same);
    }
    for (const auto& [name, plugin] : added) start_plugin(name, plugin, Origin::deployed);
    // The old hooks are destroyed after the lock is released, since that runs a plug-in's code.
    const ReleaseHooks old_hooks = std::exchange(hooks_, local_hooks_);
    std::ranges::copy(deployed.release_hooks, std::back_inserter(hooks_));
    restart_built_ins();
    const std::uint64_t change = ++changes_;
    shared_->wake_plugins.notify_all();
    shared_->changed.notify_all();
    shared_->changed.wait(lock, [&] { return changes_reported_ >= change; });
    lock.unlock();
  }

  std::vector<std::string> faults() const {
    const std::lock_guard lock(shared_->mutex);
    std::vector<std::string> lines;
    lines.reserve(reported_->faults.size());
    for (const auto& [name, fault] : reported_->faults) lines.push_back(fault_line(name, fault));
    return lines;
  }

  std::string fault_of(const std::string& name) const {
    const std::lock_guard lock(shared_->mutex);
    const auto found = reported_->faults.find(name);
    return found == reported_->faults.end() ? "" : found->second;
  }

 private:
  void restart_built_ins() {
    const Throttles built_ins = make_built_ins(settings_, hooks_);
    for (PluginState& state : shared_->plugins) state.removed |= state.origin == Origin::built_in;
    for (const auto& [name, plugin] : built_ins) start_plugin(name, plugin, Origin::built_in);
  }

  void start_plugin(const std::string& name, const std::shared_ptr<ThrottlingPlugin>& plugin,
                    Origin origin) {
    if (!plugin) return;
    const auto added =
        shared_->plugins.insert(shared_->plugins.end(), {name, origin, plugin.get()});
    std::thread(&SharedState::poll_plugin, shared_, added, plugin).detach();
  }

  void watch() {
    std::unique_lock lock(shared_->mutex);
    while (!stopping_) {
      const auto verdict = combine_answers(*shared_);
      if (!verdict || verdict == reported_) {
        if (verdict) note_reported(changes_);
        shared_->await_change(lock);
        continue;
      }
      const Verdict before = std::exchange(*reported_, *verdict);
      const std::uint64_t changes = changes_;
      lock.unlock();
      report(before, *verdict);
      if (verdict->refusal != before.refusal) listener_(verdict->refusal);
      lock.lock();
      note_reported(changes);
    }
  }

  void note_reported(std::uint64_t changes) {
    if (std::exchange(changes_reported_, changes) != changes) shared_->changed.notify_all();
  }

  /// Logs when a refusal or a fault begins and when it ends. Changes of wording are not logged,
  /// since the text may differ at every check.
  void report(const Verdict& before, const Verdict& now) const {
    if (!log_) return;
    for (const auto& [name, fault] : now.faults) {
      if (before.faults.contains(name)) continue;
      log_(LogLevel::warning, fault_line(name, fault) + "; it counts as refusing work");
    }
    for (const auto& [name, fault] : before.faults) {
      if (!now.faults.contains(name)) log_(LogLevel::info, fault_line(name, "works again"));
    }
    if (now.refusal.has_value() == before.refusal.has_value()) return;
    log_(LogLevel::info, now.refusal ? "throttled by " + *now.refusal : "no longer throttled");
  }

  const std::shared_ptr<SharedState> shared_ = std::make_shared<SharedState>();
  const ReleaseHooks local_hooks_;
  ReleaseHooks hooks_;
  Settings settings_;
  const LogSink log_;
  const Listener listener_;
  std::optional<Verdict> reported_;
  std::uint64_t changes_ = 0;           ///< Counts the calls of `set_deployed`.
  std::uint64_t changes_reported_ = 0;  ///< How many of them `reported_` reflects.
  bool stopping_ = false;
  std::thread watcher_;
};

Checker::Checker(const Settings& settings, const Extensions& extensions, LogSink log,
                 Listener listener, Observer observer)
    : impl_(std::make_unique<Impl>(settings, extensions, std::move(log), std::move(listener),
                                   std::move(observer))) {}

Checker::~Checker() = default;

void Checker::reconfigure(const Settings& settings) {
  impl_->reconfigure(settings);
}

void Checker::set_deployed(const Extensions& deployed) {
  impl_->set_deployed(deployed);
}

std::vector<std::string> Checker::faults() const {
  return impl_->faults();
}

std::string Checker::fault_of(const std::string& name) const {
  return impl_->fault_of(name);
}

}  // namespace covey::throttling
