#include "scheduler/distribution/methods.h"

#include <algorithm>
#include <utility>

#include "scheduler/distribution/load.h"

namespace covey::scheduler {
namespace {

QueuePosition position_of(const CandidateNode& node) {
  return {node.backlog, node.threads, node.run_seconds, node.weight};
}

/// Picks the least-loaded peer if the imbalance is above the threshold. Peers on this site come
/// first, and other sites have a threshold of their own.
class LeastLoaded : public DistributionPolicy {
 public:
  PeerChoice choose_peer(const Placement& placement) override {
    for (const bool same_site : {true, false}) {
      const CandidateNode* peer = least_loaded(placement, same_site);
      if (peer == nullptr) continue;
      if (!placement.here.eligible) return {PeerChoice::Kind::move, std::string(peer->name)};
      const double threshold =
          std::max(placement.threshold, same_site ? 0 : placement.cross_site_threshold);
      if (threshold < 100 && gain(placement.here, *peer) > threshold)
        return {PeerChoice::Kind::move_if_less_loaded, std::string(peer->name)};
    }
    return {PeerChoice::Kind::stay};
  }

 private:
  virtual double load_of(const CandidateNode& node) const = 0;
  /// By how many percent the instance would be better off with the peer.
  virtual double gain(const CandidateNode& here, const CandidateNode& peer) const = 0;

  const CandidateNode* least_loaded(const Placement& placement, bool same_site) const {
    // Among peers with free threads, the one with the most comes first.
    const auto rank = [&](const CandidateNode& node) {
      return std::pair(load_of(node), node.backlog);
    };
    const CandidateNode* best = nullptr;
    for (const CandidateNode& peer : placement.peers) {
      if (!peer.eligible || (peer.site == placement.here.site) != same_site) continue;
      if (best == nullptr || rank(peer) < rank(*best)) best = &peer;
    }
    return best;
  }
};

class ByQueueDepth final : public LeastLoaded {
  /// A handoff takes about this long, so an instance that expects a shorter wait gains nothing.
  static constexpr double handoff_seconds = 0.002;

  double load_of(const CandidateNode& node) const override { return node.load_factor; }
  double gain(const CandidateNode& here, const CandidateNode& peer) const override {
    if (here.load_factor < handoff_seconds) return 0;
    return imbalance(position_of(here), position_of(peer), false);
  }
};

class ByWeight final : public LeastLoaded {
  double load_of(const CandidateNode& node) const override {
    return static_cast<double>(node.weight);
  }
  double gain(const CandidateNode& here, const CandidateNode& peer) const override {
    return imbalance(position_of(here), position_of(peer), true);
  }
};

}  // namespace

std::unique_ptr<DistributionPolicy> builtin_method(bool by_weight) {
  if (by_weight) return std::make_unique<ByWeight>();
  return std::make_unique<ByQueueDepth>();
}

}  // namespace covey::scheduler
