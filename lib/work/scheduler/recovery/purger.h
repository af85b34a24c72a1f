#pragma once

#include <string>
#include <vector>

#include "runtime/host.h"
#include "scheduler/recovery/purge_round.h"
#include "scheduler/settings.h"

namespace covey::scheduler {

/// Removes finished instances, old keys and old audit entries, by the retention that the store
/// holds for the cluster.
class Purger {
 public:
  Purger(const Settings& settings, Host& host) : settings_(settings), host_(host) {}

  /// Tells the store the retention that this node asks for. Call it until `proposed`.
  void propose();
  bool proposed() const { return proposed_; }
  /// Why the last proposal failed, or empty.
  const std::string& trouble() const { return trouble_; }
  void tick();

  /// Returns a warning for each retention setting of this node that differs from the cluster's.
  std::vector<std::string> warnings() const;
  /// The same for the processes' own times, and for instances that cannot be archived.
  std::vector<std::string> process_warnings(const Catalog& catalog) const;

 private:
  void finish(PurgeRound round);

  const Settings& settings_;
  Host& host_;
  std::optional<store::Retention> retention_;  ///< The cluster's, as last read.
  std::optional<PurgeRound> last_;
  bool proposed_ = false;
  bool busy_ = false;
  std::string trouble_;
  TimePoint next_;
  TimePoint next_report_;
  std::size_t unreported_ = 0;
};

}  // namespace covey::scheduler
