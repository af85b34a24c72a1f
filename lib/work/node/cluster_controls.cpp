#include "node/cluster_controls.h"

#include <algorithm>
#include <thread>

#include "config/text.h"
#include "node/pauses.h"
#include "node/store_access.h"
#include "process/rule_reader.h"
#include "store/pauses.h"
#include "store/rules.h"

namespace covey::node {
namespace {

constexpr std::size_t most_held_keys = 1000;
constexpr int signal_tries = 5;

std::string_view awaited_by(store::State state) {
  if (state == store::State::limited) return "limit";
  if (state == store::State::held) return "order";
  if (state == store::State::sleeping) return "event";
  return state == store::State::waiting ? "thread" : "";
}

}  // namespace

void ClusterControls::require_known(PauseKind kind, const std::string& name) {
  if (kind == PauseKind::queue)
    throw ConfigError("a queue is paused by its number, with pause_queue");
  if (!store_.shared())
    throw ConfigError(fmt::format("for this, the nodes must share a store; store.url is memory"));
  std::vector<std::string> names;
  if (kind == PauseKind::process) {
    if (!using_store([&] { return store_.versions({name}); }).empty()) return;
    for (const ProcessInfo& each : versions_.processes()) names.push_back(each.name);
  } else {
    const store::ClusterSettings settings = using_store([&] { return store_.settings(); });
    for (const auto& [id, rule] : store::rules_of(settings, std::string(to_string(kind))))
      names.push_back(id);
    if (std::ranges::count(names, name) > 0) return;
  }
  const std::string meant = config::closest(name, names);
  throw ConfigError(fmt::format("there is no {} named '{}'{}", to_string(kind),
                                config::excerpt(name),
                                meant.empty() ? "" : "; did you mean " + meant + "?"));
}

void ClusterControls::pause(PauseKind kind, const std::string& name, std::optional<Duration> time) {
  require_known(kind, name);
  const store::StoredPause pause{kind, name, "", pause_end(time), store::wall_time()};
  using_store([&] {
    return store_.edit_settings([&](auto& settings) { store::set_pause(settings, pause); });
  });
  // By then, each node that reaches the store has read this.
  std::this_thread::sleep_for(2 * scheduler::ClusterRules::read_interval);
}

bool ClusterControls::resume(PauseKind kind, const std::string& name) {
  bool was_paused = false;
  using_store([&] {
    return store_.edit_settings([&](store::ClusterSettings& settings) {
      was_paused =
          kind != PauseKind::queue && store::is_paused(settings, kind, name, store::wall_time());
      if (was_paused) store::set_pause(settings, {kind, name, "", 0, store::wall_time()});
    });
  });
  if (!was_paused) require_known(kind, name);
  return was_paused;
}

std::vector<PauseStatus> ClusterControls::pauses() {
  std::vector<PauseStatus> all;
  // A queue's pause for all nodes is listed just before those for single ones.
  for (store::StoredPause& each :
       store::pauses_in(using_store([&] { return store_.settings(); }), 0)) {
    if (each.until == store::resumed_here && !all.empty() && all.back().name == each.name) {
      PauseStatus& general = *std::ranges::find(all, each.name, &PauseStatus::name);
      if (general.node.empty()) general.except.push_back(each.node);
    }
    if (each.until <= store::wall_time()) continue;
    all.push_back({each.kind, std::move(each.name), std::move(each.node)});
    if (each.until < store::never) all.back().until = wall_time_of(each.until);
  }
  return all;
}

std::vector<LimitStatus> ClusterControls::limits() {
  const store::ClusterSettings settings = using_store([&] { return store_.settings(); });
  store::LimitUses uses = using_store([&] { return store_.limit_uses(); });
  std::map<std::string, std::set<std::string>> steps;
  for (const auto& [step, rule] : store::rules_of(settings, store::step_limits_rule)) {
    for (const store::RuleValue& each : rule) {
      for (const std::string& name : store::split_limits(each.value)) steps[name].insert(step);
    }
  }
  std::vector<LimitStatus> all;
  for (const auto& [name, rule] : store::rules_of(settings, store::limit_rule)) {
    const store::Limit limit = store::limit_in(settings, name, store::wall_time());
    all.push_back({name,
                   limit.concurrency,
                   limit.rate.text(),
                   {steps[name].begin(), steps[name].end()},
                   uses[name].running,
                   uses[name].waiting,
                   settings.contains(store::override_setting(name)),
                   limit.paused});
  }
  return all;
}

void ClusterControls::set_limit(const std::string& name, std::optional<std::int64_t> concurrency,
                                const std::optional<std::string>& rate) {
  if (!concurrency && !rate) throw ConfigError("give a concurrency or a rate");
  if (concurrency && (*concurrency < 0 || *concurrency > process::most_in_limit))
    throw ConfigError(
        fmt::format("a concurrency is 1 to {}, or 0 for any", process::most_in_limit));
  const store::Rate parsed = !rate || *rate == "none" ? store::Rate() : process::parse_rate(*rate);
  require_known(PauseKind::limit, name);
  using_store([&] {
    return store_.edit_settings([&](store::ClusterSettings& settings) {
      const store::Limit present = store::limit_in(settings, name, 0);
      settings[store::override_setting(name)] = store::encode(
          store::Limit{concurrency.value_or(present.concurrency), rate ? parsed : present.rate});
    });
  });
}

void ClusterControls::reset_limit(const std::string& name) {
  require_known(PauseKind::limit, name);
  using_store([&] {
    const std::set<std::string> running = store::running_nodes(store_);
    return store_.edit_settings([&](store::ClusterSettings& settings) {
      settings.erase(store::override_setting(name));
      store::forget_absent(settings, store::limit_rule, name, running);
      for (const auto& [step, rule] : store::rules_of(settings, store::step_limits_rule)) {
        const auto has_it = [&](const store::RuleValue& each) {
          return std::ranges::count(store::split_limits(each.value), name) > 0;
        };
        if (std::ranges::any_of(rule, has_it))
          store::forget_absent(settings, store::step_limits_rule, step, running);
      }
      store::forget_unused_limits(settings);
    });
  });
}

std::vector<HeldKey> ClusterControls::held_keys() {
  return using_store([&] {
    std::vector<HeldKey> held;
    for (store::Page page{.limit = 5000}; held.size() < most_held_keys;) {
      const auto rows =
          store_.list({.states = {store::State::halted, store::State::interrupted}}, page);
      std::set<std::string> keys;
      for (const store::Instance& row : rows) keys.insert(row.order_key);
      const auto sizes = store_.order_keys(keys, true);
      for (const store::Instance& row : rows) {
        const auto size = sizes.find(row.order_key);
        if (size == sizes.end() || held.size() == most_held_keys) continue;
        held.push_back(
            {row.order_key, row.id, row.process, shown_state(row.state), size->second.count - 1});
      }
      if (rows.size() < page.limit) break;
      page.after = rows.back().id;
    }
    return held;
  });
}

store::Outcomes ClusterControls::commit_signal(store::Transaction transaction) {
  require_one_store(loop_, "signals");
  transaction.owner = node_;
  for (int tries = 1;; ++tries) {
    try {
      return using_store([&] { return store_.commit(transaction); });
    } catch (const Unavailable&) {
      if (tries == signal_tries || loop_.ended()) throw;
      std::this_thread::sleep_for(std::chrono::milliseconds(200));
    }
  }
}

InstanceId ClusterControls::signal(const std::string& key, Bytes data) {
  const store::Outcomes outcomes =
      commit_signal({.signals = {{store::user_signal_key(key), std::move(data)}}});
  if (outcomes.readied.empty()) return 0;
  loop_.post(
      [rows = outcomes.readied](EventLoop::Scheduler& scheduler) { scheduler.revived(rows); });
  return outcomes.readied.front().id;
}

bool ClusterControls::discard_signal(const std::string& key) {
  return commit_signal({.discarded = {store::user_signal_key(key)}}).discarded > 0;
}

std::vector<SignalStatus> ClusterControls::signals(const InstancePage& page) {
  std::vector<SignalStatus> found;
  for (store::Page next = store_page(page); found.size() < page.limit;) {
    const std::vector<store::KeptSignal> kept = using_store([&] { return store_.signals(next); });
    if (kept.empty()) break;
    next.after = kept.back().id;
    for (const store::KeptSignal& each : kept) {
      if (!each.key.starts_with(store::user_signal_prefix) || found.size() == page.limit) continue;
      found.push_back({each.id, each.key.substr(store::user_signal_prefix.size()), each.bytes,
                       wall_time_of(each.sent)});
    }
  }
  return found;
}

std::vector<UnfinishedCount> ClusterControls::unfinished() {
  std::vector<UnfinishedCount> counts;
  for (store::ProcessTally& each : using_store([&] { return store_.tally_unfinished(); })) {
    counts.push_back({std::move(each.process), shown_state(each.state),
                      std::string(awaited_by(each.state)), each.count,
                      wall_time_of(each.least_updated), wall_time_of(each.least_submitted),
                      each.failed});
  }
  return counts;
}

std::map<std::string, ProcessCounters> ClusterControls::counters() {
  return loop_.with_scheduler([](EventLoop::Scheduler& scheduler) {
    std::map<std::string, ProcessCounters> all = scheduler.counters().by_process;
    for (const auto& [name, process] : *scheduler.definitions().versions.catalog()) all[name];
    return all;
  });
}

}  // namespace covey::node
