#pragma once

#include <memory>
#include <string>
#include <vector>

#include "agents/settings.h"
#include "covey/agent.h"
#include "covey/channel.h"

namespace covey::store {
class Store;
}

namespace covey::agents {

/// The first byte of each of the engine's messages, since it shares its channel.
inline constexpr char message_tag = 'A';

/// A call named an agent that this node does not run.
class UnknownAgent : public ConfigError {
 public:
  using ConfigError::ConfigError;
};

struct EngineOptions {
  std::string node;  ///< Unique among the store's live nodes.
  std::string store_url;
  std::vector<AgentSettings> agents;
  Duration lease = std::chrono::seconds(6);
  LogSink log;
};

/// Runs one node's agents. Thread-safe. Without agents it has no thread and touches no table.
/// The calls that name an agent block on the store, and throw `store::Unreachable` if it is.
class Engine {
 public:
  /// Creates the agents' tables if need be. The store and the channel must outlive `stop`.
  Engine(EngineOptions options, store::Store& store, Channel& channel);
  /// Stops.
  ~Engine();
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;

  /// Call it once the channel is connected and the node's name is its own.
  void start();
  /// Lets running jobs end, gives the others back and frees this node's locks. With `at_once`,
  /// running jobs are cancelled. Call it before the channel closes.
  void stop(bool at_once = false);
  /// For each message that starts with `message_tag`. Never blocks on the store.
  void on_message(const Message& message);
  /// While false, as when the node is throttled or draining, it takes no job and no lock.
  void set_accepting(bool accepting);

  /// By id, up to a quarter of a second old. Never blocks.
  std::vector<AgentStatus> status() const;
  AgentStatus status(const std::string& id) const;
  /// Asks for a pass that begins after this call. It has ended once `served` reaches the result.
  std::int64_t trigger(const std::string& id);
  /// Holds or frees the agent on every node. Running jobs end; triggers are kept.
  void set_paused(const std::string& id, bool paused);
  /// In order of key, from the first one after `after`.
  std::vector<DeadLetter> dead_letters(const std::string& id, const std::string& after,
                                       std::size_t limit);
  /// Queues those dead letters again, or all if `keys` is empty. Returns how many there were.
  std::int64_t replay(const std::string& id, const std::vector<std::string>& keys);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace covey::agents
