#pragma once

#include <memory>
#include <optional>
#include <thread>

#include "agents/presence.h"
#include "agents/term.h"
#include "agents/workers.h"

namespace covey::agents {

struct EngineOptions;

/// One agent on one node: its workers, and a thread that follows its state and takes its lock when
/// it can. Thread-safe, except that the four calls of its life come in order.
class Runner {
 public:
  /// `tables` is null for a store that is not shared, and `sql` for an agent without SQL.
  Runner(AgentSettings settings, const EngineOptions& options, cluster::Cluster& cluster,
         store::Store& store, Tables* tables, std::shared_ptr<SqlAgent> sql);

  /// `presence` is null for a store that is not shared.
  void start(const Presence* presence);
  void leave(bool at_once);
  void join_workers() { workers_.join(); }
  void join();

  void set_throttled(bool throttled);
  void receive(const std::string& from, Body body, const ReplyTo& reply_to);
  /// Makes every node act on it at once.
  Answer order(const Order& order);
  AgentStatus status() const;

 private:
  void follow();
  Duration step();
  void refresh();
  void compare_queues();
  void open_or_close();
  bool able() const;
  void try_lock();
  void resign();

  Context context_;
  const Duration lease_;
  store::Store& store_;
  const std::unique_ptr<Ledger> ledger_;
  const std::unique_ptr<Queue> queue_;
  const std::shared_ptr<SqlAgent> sql_;
  Source source_;
  Workers workers_;
  Trouble trouble_;
  Trouble other_queue_{context_};
  std::mutex gate_;
  std::mutex objection_mutex_;
  std::optional<Objection> objection_;  ///< The latest.
  std::atomic<const Presence*> presence_ = nullptr;
  std::atomic<bool> throttled_ = false;
  std::atomic<bool> informed_ = false;  ///< It has read the ledger, and so knows of any pause.
  std::atomic<bool> ending_ = false;

  // The thread's own.
  State state_;
  TimePoint next_refresh_;
  TimePoint next_fingerprint_;
  TimePoint started_;
  bool starting_ = false;
  std::optional<Term> term_;
  std::int64_t to_unlock_ = 0;
  std::thread thread_;
};

}  // namespace covey::agents
