#pragma once

#include <vector>

#include "covey/protocol.h"
#include "stack/rate_limit.h"
#include "stack/timer.h"
#include "transports/addresses.h"

namespace covey {

/// Notices that the host no longer has the address to which a wire is bound.
///
/// An address that is merely gone may come back, as it does with its cable, so that is a warning.
/// Once the host has a new address in its place, the wire can never work again, and the watch fails
/// the channel by throwing `Error` on the loop.
class AddressWatch {
 public:
  /// Watches nothing if `bound` is empty or loopback.
  AddressWatch(Environment& environment, const Endpoint& bound);

 private:
  void look();
  void judge(const std::vector<LocalAddress>& present);

  Environment& environment_;
  Endpoint address_;
  std::vector<LocalAddress> original_;  ///< The host's addresses some time ago, with the bound one.
  /// A later list of the host's addresses, which will replace `original_`.
  std::vector<LocalAddress> recent_;
  int looks_ = 0;
  /// How many checks in a row have found a new address in place of the bound one.
  int sightings_ = 0;
  CappedWarning missing_{environment_, "address_missing"};
  Timer timer_{environment_, [this] { look(); }};
};

}  // namespace covey
