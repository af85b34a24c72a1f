#pragma once

#include <set>
#include <string>

#include "runtime/lease_keeper.h"
#include "scheduler/cluster_rules.h"
#include "scheduler/queues/local_instance.h"

namespace covey::scheduler {

/// This node's part in limits and paused processes. The store decides, in the commit that starts a
/// step, whether there is room for it. A commit that makes room also wakes those that wait. This
/// class wakes them when room comes without one: time passes, a pause ends, or a node dies.
class Limiter {
 public:
  Limiter(const ClusterRules& rules, const runtime::LeaseKeeper& lease, Host& host,
          std::function<void(store::Instance)> woken)
      : rules_(rules), lease_(lease), host_(host), woken_(std::move(woken)) {}

  void tick();
  const std::shared_ptr<const process::StepLimits>& step_limits() const {
    return rules_.step_limits();
  }
  /// The limits of the step that an instance with this binding runs next.
  std::string limits_of(const Binding& binding, const store::Instance& row) const;
  bool is_paused(const store::Instance& row) const { return rules_.is_paused(row.process); }
  /// Names a limit for which the instance would have to wait anyway, so that it need not be given a
  /// thread first. Empty if none is known.
  std::string known_obstacle(const LocalInstance& instance) const;
  /// Takes a row whose start the store has turned into a wait.
  void refused(const store::Instance& row);

 private:
  struct Round {
    store::LimitUses uses;
    std::vector<store::Instance> woken;
  };

  void finish(Round& round);

  const ClusterRules& rules_;
  const runtime::LeaseKeeper& lease_;
  Host& host_;
  const std::function<void(store::Instance)> woken_;
  std::set<std::string> full_;  ///< The limits for which rows wait, as last heard.
  bool busy_ = false;
  TimePoint next_;
};

}  // namespace covey::scheduler
