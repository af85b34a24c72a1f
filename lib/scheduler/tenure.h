#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>

#include "scheduler/job_table.h"
#include "scheduler/live_holders.h"

namespace covey::scheduler {

/// Holds this node's lease, watches the others', and takes over the work of nodes that have none.
/// While nodes of the previous release use the store, it stands by, and then migrates the store.
class Tenure {
 public:
  /// `holder` is unique to this run of this node. `inherited` is called after each takeover.
  Tenure(const Settings& settings, std::string holder, JobTable& table, Host& host,
         std::function<void()> inherited);

  void tick();
  /// Looks for absent owners at the next tick, because a node has left the view.
  void prompt() { next_round_ = {}; }
  /// With memory stores: parks the work that a departed peer had from this node.
  void write_off(const std::string& peer);
  /// Gives the lease up, so that the others take what is left at once. Tries only once.
  void release();

  /// The name is this node's, what it was running before a restart has been recovered, and it knows
  /// its peers.
  bool established() const { return established_ && live_.settled(); }
  /// Why the node waits for the store's migration, or empty.
  const std::string& standby() const { return standby_; }
  const std::optional<store::Fence>& fence() const { return fence_; }
  bool released() const { return released_; }
  /// Why the node must stop, or empty: another live process has its name, or the store has
  /// been restored.
  const std::string& refusal() const { return refusal_; }
  /// Why the store is unreachable, or empty.
  const std::string& trouble() const { return trouble_; }

 private:
  struct Round {
    std::optional<store::Lease> claimed;  ///< Set unless the lease was simply renewed.
    std::vector<store::Lease> leases;
    std::vector<std::string> absent;
    bool outdated = false;  ///< If set, `leases` are those that hold up the store's migration.
  };

  void begin_round();
  void end_round(const Round& round);
  void contend(const store::Lease& rival);
  void take_over(const std::string& from);
  void stand_by(const std::vector<store::Lease>& leases);

  const Settings& settings_;
  const std::string holder_;
  JobTable& table_;
  Host& host_;
  std::function<void()> inherited_;
  store::LeaseWatch watch_;
  LiveHolders live_;
  std::optional<store::Fence> fence_;
  std::optional<store::Lease> rival_;
  int rival_renewals_ = 0;
  std::vector<store::Lease> expired_;
  std::set<std::string> taking_over_;
  TimePoint next_round_;
  TimePoint round_began_;
  bool in_round_ = false;
  bool established_ = false;
  bool releasing_ = false;
  bool released_ = false;
  std::string refusal_;
  std::string trouble_;
  std::string standby_;
};

}  // namespace covey::scheduler
