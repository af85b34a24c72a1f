#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "runtime/host.h"
#include "runtime/live_holders.h"

namespace covey::runtime {

/// The name under which one run of a node holds its lease, its locks and its claims on jobs.
std::string holder_name(const std::string& node, const std::string& unique);
/// Returns the node's name from a name that `holder_name` made.
std::string node_of(std::string_view holder);

/// Holds this node's lease, and revokes the leases and locks of nodes that no longer renew theirs.
/// While nodes of the previous release use the store, it stands by, and then migrates the store.
class LeaseKeeper {
 public:
  /// A listener is given the nodes that own active instances but hold no lease.
  using Listener = std::function<void(const std::vector<std::string>& absent)>;

  LeaseKeeper(std::string holder, Duration length, Host& host);

  /// The listener is called after each round in which the lease was renewed or taken.
  void listen(Listener listener) { listener_ = std::move(listener); }
  void tick();
  /// Makes the next round of lease checks start at once, as when a node has left the view.
  void prompt() { next_round_ = {}; }
  /// Gives the lease up, so that the others take what is left at once. Call it until `released`: a
  /// memory store first waits a while for the peers that have its instances to answer.
  void release();

  const std::string& node() const { return node_; }
  const std::string& holder() const { return holder_; }
  Duration length() const { return length_; }
  /// Set from the first time that the lease is taken. Its token changes if it is taken again.
  const std::optional<store::Fence>& fence() const { return fence_; }
  /// Whether this node has had the time to learn which others renew leases in its store.
  bool knows_peers() const { return live_.settled(); }
  bool released() const { return released_; }
  /// Why the node waits for the store's migration, or empty.
  const std::string& standby() const { return standby_; }
  /// Returns why the node must stop, or an empty text. Either another running node has its name, or
  /// the store has been restored.
  const std::string& refusal() const { return refusal_; }
  /// Why the store is unreachable, or empty.
  const std::string& trouble() const { return trouble_; }

 private:
  /// Holds the result of one round, in which the node renews its lease and reads all leases.
  struct Round {
    std::optional<store::Lease> claimed;  ///< Set unless the lease was simply renewed.
    std::vector<store::Lease> leases;
    std::vector<std::string> absent;
    bool outdated = false;  ///< If set, `leases` are those that hold up the store's migration.
  };

  void begin_round();
  void end_round(Round& round);
  /// Takes the locks out of `leases`, and returns those whose holder has no node lease.
  std::vector<store::Lease> take_orphaned_locks(std::vector<store::Lease>& leases);
  void contend(const store::Lease& rival);
  void stand_by(const std::vector<store::Lease>& leases);

  const std::string holder_;
  const std::string node_;
  const Duration length_;
  Host& host_;
  Listener listener_;
  store::LeaseWatch watch_;
  LiveHolders live_;
  std::optional<store::Fence> fence_;
  std::optional<store::Lease> rival_;  ///< The lease on this node's name, while another holds it.
  int rival_renewals_ = 0;
  std::vector<store::Lease> expired_;  ///< To be revoked in the next round.
  TimePoint next_round_;
  TimePoint round_began_;
  bool in_round_ = false;
  bool releasing_ = false;
  bool released_ = false;
  int release_tries_ = 0;
  TimePoint next_release_;
  std::string refusal_;
  std::string trouble_;
  std::string standby_;
};

}  // namespace covey::runtime
