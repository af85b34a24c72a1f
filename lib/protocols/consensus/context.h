#pragma once

#include "consensus/peers.h"
#include "consensus/settings.h"
#include "consensus/storage.h"

namespace covey::raft {

/// What the parts of one replica share.
struct Context {
  TimePoint now() const { return environment.now(); }

  /// An empty message that names this replica's cluster and term.
  wire::Message message() const {
    wire::Message message;
    message.set_cluster(storage.cluster());
    message.set_term(storage.state().term());
    return message;
  }

  Environment& environment;
  const Settings& settings;
  Peers& peers;
  Storage& storage;
  /// Says that the leader, the commit index or the confirmed reads have changed. It acts later.
  std::function<void()> changed;
  /// Stops the replica for good, and fails its channel.
  std::function<void(const std::string& reason)> fail;
  /// Tells the application of something that an operator must see to.
  std::function<void(const std::string& text)> report;
};

}  // namespace covey::raft
