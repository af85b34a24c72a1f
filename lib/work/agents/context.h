#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "agents/messages.h"
#include "agents/programs.h"
#include "agents/queues/broker.h"
#include "agents/settings.h"
#include "runtime/calls.h"
#include "runtime/lease_keeper.h"

namespace covey::agents {

class SqlAgent;

/// For all agents of a node together. The second lets reads pass a write that waits for a lock.
inline constexpr int store_calls_at_once = 2;

/// What the engine knows of its node, for all its agents.
struct LocalNode {
  runtime::Host& host;
  const runtime::LeaseKeeper& lease;
  const std::string identity;  ///< The identity of the store.
  const bool store_outlives_node;
  const std::string site;
  const std::shared_ptr<Broker> broker;
  std::vector<std::string> members{};   ///< The distribution channel's members, this node included.
  std::atomic<bool> cancelled = false;  ///< Set when the node stops without waiting for its jobs.
  runtime::StoreCallQueue store_calls{host, store_calls_at_once};
  Programs programs{store_calls};
};

/// The job that a node runs by itself. The workers name it, and start it once the lock holder has
/// saved that name.
struct SoloJob {
  std::string key;  ///< Empty while no job runs or waits.
  std::string saved_key;
};

/// What the parts of one agent on one node share. Only the loop touches it, except that workers may
/// read what is constant.
struct Context {
  const AgentSettings settings;
  const std::shared_ptr<SqlAgent> sql;  ///< Null for an agent without SQL.
  LocalNode& node;

  AgentState state{};       ///< As last read from the store.
  TimePoint state_time{};   ///< When that read began.
  bool state_stale = true;  ///< If set, the state is read again without delay.
  std::string store_trouble{};
  /// Set while this node has the lock, and must run one job at a time. See `CrashWatch`.
  std::optional<SoloJob> solo{};
  /// This node has the lock, does not drain, and runs no pass at the moment.
  bool awaits_trigger = false;
  std::string throttled{};     ///< See `AgentStatus::throttled`.
  bool has_seen_pass = false;  ///< A pass has been under way at some time since this node started.

  runtime::Host& host() const { return node.host; }
  TimePoint now() const { return node.host.now(); }
  SystemTime wall_time() const { return from_milliseconds(node.host.wall_time()); }
  const std::string& name() const { return node.lease.node(); }

  /// Whether `agent.ID.nodes` lets the agent run on this node.
  bool runs_here() const { return settings.nodes.allows(name(), node.site); }
  /// How many threads this node has for the agent's jobs.
  std::size_t threads() const {
    return runs_here() ? static_cast<std::size_t>(settings.threads) : 0;
  }
  bool is_member(const std::string& other) const {
    return std::ranges::count(node.members, other) > 0;
  }
  /// A node that has not read the state for so long, as after a freeze, may have lost the lock.
  bool state_is_fresh() const {
    return now() <
           state_time + std::max<Duration>(node.lease.length() / 2, std::chrono::seconds(1));
  }

  void log(LogLevel level, const std::string& text) const {
    host().log(level, "agent " + settings.id + ": " + text);
  }
  /// Stores the error `text` in `trouble`, and logs it if it is new. An empty text clears it.
  void report(std::string& trouble, const std::string& text) const {
    if (!text.empty() && text != trouble) log(LogLevel::warning, text);
    trouble = text;
  }
  runtime::Calls calls() {
    return {node.store_calls, [this](const std::string& error) { report(store_trouble, error); }};
  }

  void send(const std::string& to, const Body& body) const {
    host().send(runtime::Topic::agents, to, encode(settings.id, body));
  }
  void send_to_all(const Body& body) const {
    for (const std::string& member : node.members) send(member, body);
  }
  void send_to_lock_holder(const Body& body) const {
    if (!state.holder.empty()) send(runtime::node_of(state.holder), body);
  }

  /// A call for `Calls::with_store` that runs `work` on the agent's rows, and returns its result.
  template <typename Work>
  auto transaction(store::Access access, Work work) const {
    return [id = settings.id, access, work = std::move(work)](store::Store& store) mutable {
      if constexpr (std::is_void_v<std::invoke_result_t<Work&, store::AgentTables&>>) {
        store.with_agent(id, access, std::ref(work));
      } else {
        std::invoke_result_t<Work&, store::AgentTables&> result{};
        store.with_agent(id, access, [&](store::AgentTables& tables) { result = work(tables); });
        return result;
      }
    };
  }
};

}  // namespace covey::agents
