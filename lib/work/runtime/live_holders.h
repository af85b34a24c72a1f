#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "store/lease.h"

namespace covey::runtime {

/// Tells which holders of node leases really use this store. A copy of a store has the leases of
/// the original's nodes too, but they never change there.
class LiveHolders {
 public:
  /// Takes every node lease that is held, one's own included.
  void observe(const std::vector<store::Lease>& leases, const std::string& own, TimePoint now);

  /// Those who have taken or renewed their lease since the first look, and still hold it.
  std::vector<std::string> holders() const;
  /// Whether each holder that was there at the first look has renewed, or has had the time to.
  bool settled() const { return settled_; }

 private:
  std::optional<TimePoint> first_look_;
  std::map<std::string, store::Lease> unchanged_;  ///< Since the first look, by holder.
  std::vector<store::Lease> latest_;
  bool settled_ = false;
};

}  // namespace covey::runtime
