#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "scheduler/distribution/peers.h"
#include "scheduler/policy_faults.h"
#include "scheduler/queues/local_instance.h"

namespace covey::scheduler {

/// Why an instance that this node can run may be handed off. Each reason includes those before it.
enum class Move {
  for_preference,
  for_load,
  away,  ///< Its queue starts nothing here.
  /// It would end with this node's memory store, so a closed queue elsewhere is better than none.
  before_loss,
};

/// Decides whether an instance goes to a peer, and to which. The step's pins and the peers' states
/// settle who may have it, whatever the policy; the policy picks among those.
class PeerChooser {
 public:
  struct Destination {
    std::string peer;
    bool forced = true;  ///< The peer is to take it whatever its load.
    bool even_if_closed = false;
  };

  PeerChooser(const Settings& settings, const Peers& peers, PolicyFaults& faults);

  /// `own` is the load that the instance would meet here. Returns nothing if it stays.
  std::optional<Destination> choose(const LocalInstance& instance, const QueuePosition& own,
                                    Move move, TimePoint now);

 private:
  /// Fills `nodes_`, and returns whether any of them is eligible.
  bool survey(const LocalInstance& instance, const QueuePosition& own, bool even_if_closed,
              TimePoint now);
  bool any_eligible_in(const runtime::NodeSet& set) const;
  void restrict_to(const runtime::NodeSet& set);
  Placement placement_of(const LocalInstance& instance, const QueuePosition& own, bool may_stay,
                         TimePoint now) const;
  /// Returns the user's policy's answer if it can be followed, and otherwise `built_in`.
  PeerChoice ask_policy(const Placement& placement);

  const Settings& settings_;
  const Peers& peers_;
  PolicyFaults& faults_;
  DistributionPolicy* const policy_;  ///< Null unless the node's policy is of this kind.
  const std::unique_ptr<DistributionPolicy> method_;
  std::vector<CandidateNode> nodes_;  ///< A member, so that a choice allocates nothing.
};

}  // namespace covey::scheduler
