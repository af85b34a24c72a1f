#include "agents/engine.h"

#include <fmt/core.h>

#include <algorithm>

#include "agents/sql/sql_agent.h"
#include "config/text.h"

namespace covey::agents {
namespace {

constexpr Duration fingerprint_interval = std::chrono::seconds(1);
constexpr Duration window_check_interval = std::chrono::milliseconds(250);

}  // namespace

Engine::Database::Database(const std::string& url, runtime::StoreCallQueue& queue)
    : shared(std::make_shared<JobsDatabase>(url)), renewals(queue, {}) {}

Engine::Engine(const EngineOptions& options, const std::string& site,
               const runtime::LeaseKeeper& lease, runtime::Host& host)
    : node_{host, lease, options.identity, options.store_outlives_node, site, options.broker},
      // Errors are dropped here, because the node already reports an unreachable store.
      calls_(node_.store_calls, [](const std::string&) {}) {
  for (const AgentSettings& settings : options.agents) {
    std::shared_ptr<SqlAgent> sql;
    if (!settings.database.empty()) {
      const auto& database =
          databases_.try_emplace(settings.database, settings.database, node_.store_calls)
              .first->second.shared;
      sql = std::make_shared<SqlAgent>(settings, options.store_url, database);
      if (options.store_outlives_node) fingerprinted_[settings.id] = database;
    }
    agents_.try_emplace(settings.id, settings, std::move(sql), node_);
  }
}

void Engine::advance(bool draining, const std::optional<std::string>& throttled) {
  const Mode mode = draining ? Mode::draining : throttled ? Mode::throttled : Mode::working;
  report_workers(mode, throttled);
  node_.programs.advance();
  renew_claims();
  if (!fingerprinted_.empty()) read_fingerprint();
  if (!fingerprinted_.empty() && !has_fingerprint_ && mode != Mode::draining) return;
  for (auto& [id, agent] : agents_) agent.advance(mode);
}

void Engine::report_workers(Mode mode, const std::optional<std::string>& throttled) {
  if (std::exchange(reported_mode_, mode) != mode || node_.host.now() >= next_report_) {
    next_report_ = node_.host.now() + window_check_interval;
    WorkerReport own{node_.site};
    for (auto& [id, agent] : agents_) {
      const std::string& closed = agent.check_windows();
      if (mode == Mode::draining || !agent.has_workers()) continue;
      own.refusals[id] = !throttled       ? closed
                         : closed.empty() ? *throttled
                                          : *throttled + ", and " + closed;
      if (std::string text = agent.trouble(); !text.empty()) own.troubles[id] = std::move(text);
    }
    roster_.publish(std::move(own), node_.members);
  }
  if (!roster_.take_change()) return;
  for (auto& [id, agent] : agents_) agent.follow(roster_);
}

void Engine::on_view(std::vector<std::string> members) {
  node_.members = std::move(members);
  roster_.on_view(node_.members);
  next_report_ = {};
}

void Engine::read_fingerprint() {
  if (!calls_.idle() || node_.host.now() < next_fingerprint_) return;
  next_fingerprint_ = node_.host.now() + fingerprint_interval;
  calls_.with_store(
      [databases = fingerprinted_](store::Store& store) {
        const std::string fingerprint = store.fingerprint();
        for (const auto& [agent, one] : databases) one->claims().set_cluster(agent, fingerprint);
      },
      [this] { has_fingerprint_ = true; });
}

void Engine::renew_claims() {
  for (auto& [url, database] : databases_) {
    if (!database.renewals.idle() || node_.host.now() < database.next_renewal) continue;
    database.next_renewal = node_.host.now() + ClaimLocks::renewal_interval;
    database.renewals.execute([shared = database.shared] { shared->claims().renew(); }, [] {},
                              runtime::AtStop::abandon);
  }
}

void Engine::on_message(const std::string& from, std::string_view data) {
  std::optional<Envelope> envelope = decode(data);
  if (!envelope) return;
  if (auto* report = std::get_if<WorkerReport>(&envelope->body)) {
    if (std::ranges::count(node_.members, from) > 0) roster_.receive(from, std::move(*report));
    return;
  }
  const auto agent = agents_.find(envelope->agent);
  if (agent != agents_.end()) agent->second.receive(from, std::move(envelope->body));
}

void Engine::cancel_all() {
  node_.cancelled = true;
  for (auto& [id, agent] : agents_) agent.cancel();
}

runtime::StoreCall Engine::stop() {
  std::vector<runtime::StoreCall> calls;
  for (auto& [id, agent] : agents_) {
    for (runtime::StoreCall& call : agent.stop()) {
      if (call) calls.push_back(std::move(call));
    }
  }
  return [calls = std::move(calls)](store::Store& store) {
    for (const runtime::StoreCall& call : calls) call(store);
  };
}

bool Engine::drained() const {
  return std::ranges::all_of(agents_, [](const auto& entry) { return entry.second.drained(); });
}

std::vector<AgentStatus> Engine::status() const {
  std::vector<AgentStatus> all;
  all.reserve(agents_.size());
  for (const auto& [id, agent] : agents_) all.push_back(agent.status());
  return all;
}

std::vector<std::string> Engine::warnings() const {
  std::vector<std::string> found;
  for (const auto& [id, agent] : agents_) {
    if (!agent.unmatched_nodes().empty()) found.push_back(agent.unmatched_nodes());
  }
  return found;
}

std::map<std::string, std::vector<std::string>> Engine::agents_elsewhere() const {
  auto found = roster_.nodes_by_agent();
  std::erase_if(found, [&](const auto& entry) { return agents_.contains(entry.first); });
  return found;
}

LocalAgent& Engine::find(const std::string& id) {
  if (const auto found = agents_.find(id); found != agents_.end()) return found->second;
  std::vector<std::string> ids;
  ids.reserve(agents_.size());
  for (const auto& [known, agent] : agents_) ids.push_back(known);
  throw ConfigError(fmt::format("this node has no agent '{}'; it has {}", config::excerpt(id),
                                ids.empty() ? "none" : config::join(ids)));
}

}  // namespace covey::agents
