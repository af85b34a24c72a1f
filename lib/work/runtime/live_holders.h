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
  /// Pass it every node lease that is held, including this node's own.
  void observe(const std::vector<store::Lease>& leases, const std::string& own, TimePoint now);

  /// Returns the holders that have taken or renewed their lease since the first `observe`, and
  /// still hold it.
  std::vector<std::string> holders() const;
  /// Returns whether each holder from the first `observe` has renewed, or has had the time to.
  bool settled() const { return settled_; }

 private:
  std::optional<TimePoint> first_look_;
  /// The leases that have not changed since the first `observe`, by holder.
  std::map<std::string, store::Lease> unchanged_;
  std::vector<store::Lease> latest_;
  bool settled_ = false;
};

}  // namespace covey::runtime
