#pragma once

#include <atomic>

#include "channel/coordination/calls.h"
#include "covey/coordination.h"

namespace covey::coordination {

/// Follows the changes under one prefix. It asks for the next ones only when the application has
/// had the last, so a slow callback costs no memory.
class Watcher : public std::enable_shared_from_this<Watcher> {
 public:
  /// Throws `CoordinationError` if the channel has its limit of watches.
  Watcher(std::shared_ptr<Calls> calls, std::string prefix,
          std::function<void(const MapUpdate&)> on_update);
  ~Watcher() { cancel(); }

  /// Takes the first listing.
  void start(raft::wire::Outcome listing);
  void cancel();

 private:
  // These two run on the loop.
  void ask(raft::Client& client);
  void take(raft::Client& client, raft::wire::Outcome&& outcome);
  void deliver(const MapUpdate& update);

  const std::shared_ptr<Calls> calls_;
  const std::string prefix_;
  const std::function<void(const MapUpdate&)> on_update_;
  std::uint64_t revision_ = 0;
  raft::ClusterId cluster_ = 0;
  std::recursive_mutex delivering_;
  std::atomic<bool> cancelled_ = false;
};

}  // namespace covey::coordination
