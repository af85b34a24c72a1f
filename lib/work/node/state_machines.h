#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "agents/engine.h"
#include "runtime/lease_keeper.h"
#include "scheduler/intake/sources.h"
#include "scheduler/scheduler.h"

namespace covey::node {

/// Holds everything that decides what a node does. It has no thread, clock or socket, so a real
/// node and a simulated one differ only in their `Host`.
struct StateMachines {
  struct Options {
    std::string holder;  ///< From `runtime::holder_name`.
    scheduler::Settings scheduler;
    process::Catalog catalog;
    agents::EngineOptions agents;
    intake::Sources::Options sources;
  };

  /// The host calls `advance` after each event, and at least this often.
  static constexpr Duration tick_interval = scheduler::Scheduler::tick_interval;

  StateMachines(Options options, runtime::Host& host);

  void advance();
  void on_message(runtime::Topic topic, const std::string& from, std::string_view data);
  /// Takes a new view of the distribution channel.
  void on_view(const std::vector<std::string>& members, const std::vector<std::string>& departed);

  runtime::LeaseKeeper lease;
  scheduler::Scheduler scheduler;
  agents::Engine agents;
  intake::Sources sources;

 private:
  bool opened_ = false;
};

}  // namespace covey::node
