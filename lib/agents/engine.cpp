#include "agents/engine.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "agents/runner.h"
#include "agents/store_probe.h"
#include "config/text.h"
#include "store/text.h"

namespace covey::agents {
namespace {

constexpr std::size_t max_letters_per_call = 1000;

void check_letter_key(const std::string& key) {
  if (key.size() > max_key_bytes || !store::is_text(key)) {
    throw ConfigError(fmt::format("a key is UTF-8 text of up to {} bytes", max_key_bytes));
  }
}

}  // namespace

class Engine::Impl {
 public:
  Impl(EngineOptions options, cluster::Cluster& cluster, store::Store& store)
      : options_(std::move(options)) {
    if (options_.agents.empty()) return;
    settle_default_queues(options_.agents, options_.store.url);
    if (store.shared()) tables_.emplace(store, options_.store, cluster.node());
    std::map<std::string, std::shared_ptr<Claims>> claims;  // By database.
    for (const AgentSettings& settings : options_.agents) {
      std::shared_ptr<SqlAgent> sql;
      if (!settings.database.empty()) {
        std::shared_ptr<Claims>& shared = claims[settings.database];
        if (!shared) shared = std::make_shared<Claims>(settings.database);
        sql = std::make_shared<SqlAgent>(settings, options_.store.url, shared);
      }
      runners.try_emplace(settings.id, settings, options_, cluster, store,
                          tables_ ? &*tables_ : nullptr, std::move(sql));
    }
    const auto on_message = [this](const std::string& from, std::string_view data,
                                   const ReplyTo& reply_to) {
      auto envelope = decode(data);
      const auto runner = envelope ? runners.find(envelope->agent) : runners.end();
      if (runner != runners.end())
        runner->second.receive(from, std::move(envelope->body), reply_to);
    };
    cluster.listen(cluster::Topic::agents, {.on_message = on_message});
  }

  void start() {
    const std::lock_guard lock(life_);
    if (std::exchange(used_, true)) return;
    if (tables_) presence_.emplace(*tables_, options_.lease, options_.log);
    for (auto& [id, runner] : runners) runner.start(presence_ ? &*presence_ : nullptr);
  }

  void stop(bool at_once) {
    for (auto& [id, runner] : runners) runner.leave(at_once);
    const std::lock_guard lock(life_);
    used_ = true;
    // The lock holders go on until this node's own results are in.
    for (auto& [id, runner] : runners) runner.join_workers();
    for (auto& [id, runner] : runners) runner.join();
    if (presence_) presence_->end();
  }

  Runner& find(const std::string& id) {
    if (const auto found = runners.find(id); found != runners.end()) return found->second;
    std::vector<std::string> ids;
    ids.reserve(runners.size());
    for (const auto& [known, runner] : runners) ids.push_back(known);
    throw ConfigError(fmt::format("this node has no agent '{}'; it has {}", config::excerpt(id),
                                  ids.empty() ? "none" : config::join(ids)));
  }

 private:
  EngineOptions options_;
  std::optional<Tables> tables_;
  std::optional<Presence> presence_;
  std::mutex life_;
  bool used_ = false;

 public:
  std::map<std::string, Runner> runners;
};

Engine::Engine(EngineOptions options, cluster::Cluster& cluster, store::Store& store)
    : impl_(std::make_unique<Impl>(std::move(options), cluster, store)) {}

Engine::~Engine() {
  stop();
}

void Engine::start() {
  impl_->start();
}

void Engine::set_throttled(bool throttled) {
  for (auto& [id, runner] : impl_->runners) runner.set_throttled(throttled);
}

void Engine::drain() {
  impl_->stop(false);
}

void Engine::stop() {
  impl_->stop(true);
}

std::vector<AgentStatus> Engine::status() const {
  std::vector<AgentStatus> all;
  all.reserve(impl_->runners.size());
  for (const auto& [id, runner] : impl_->runners) all.push_back(runner.status());
  return all;
}

AgentStatus Engine::status(const std::string& id) const {
  return impl_->find(id).status();
}

std::int64_t Engine::trigger(const std::string& id) {
  return impl_->find(id).order({Order::trigger}).state.triggers;
}

void Engine::set_paused(const std::string& id, bool paused) {
  impl_->find(id).order({paused ? Order::pause : Order::resume});
}

std::vector<DeadLetter> Engine::dead_letters(const std::string& id, const std::string& after,
                                             std::size_t limit) {
  check_letter_key(after);
  return impl_->find(id).order({Order::list, after, std::min(limit, max_letters_per_call)}).letters;
}

std::int64_t Engine::replay(const std::string& id, const std::vector<std::string>& keys) {
  std::ranges::for_each(keys, check_letter_key);
  const std::set<std::string> distinct(keys.begin(), keys.end());
  return impl_->find(id).order({Order::replay, {}, 0, {distinct.begin(), distinct.end()}}).count;
}

}  // namespace covey::agents
