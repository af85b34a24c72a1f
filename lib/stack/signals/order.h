#pragma once

#include <cstdint>

#include "covey/view.h"

// What SEQUENCER signals to STATE_TRANSFER.
namespace covey {

/// A place in the total order. An epoch is the period in which one member orders the multicasts,
/// and is named by the view in which that member took over. Its positions count from 1.
struct OrderPlace {
  ViewId epoch;
  std::uint64_t position = 0;

  OrderPlace next() const { return {epoch, position + 1}; }
  auto operator<=>(const OrderPlace&) const = default;
};

/// Up: this member has delivered multicasts in another order than the coordinator has, although
/// there was no merge.
struct OrderDiverged {
  OrderPlace tip;  ///< The place of the last multicast that this member delivered.
};

}  // namespace covey
