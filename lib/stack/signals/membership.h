#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "covey/clock.h"
#include "covey/endpoint.h"
#include "covey/view.h"

// What discovery, failure detection and membership tell each other.
namespace covey {

/// A member that may be outside the view, with the way to reach it.
struct Contact {
  MemberId id{};
  Endpoint endpoint;
};

/// Down, to discovery: look for members, everywhere or only at `target`.
struct Find {
  Contact target;
};

/// Up, from discovery: a member outside the view has spoken.
struct Found {
  Contact member;
  Contact coordinator;  ///< Of its view.
  std::size_t view_size = 0;
  std::optional<std::string> wire_layers;  ///< If it told them.

  bool joining() const { return coordinator.id == everyone; }
};

/// Up, from MERGE to a coordinator: ask this group to take ours in.
struct MergeInto {
  Found group;
};

/// Up, from FD_ALL: a heartbeat named a view other than ours.
struct OtherView {
  Contact holder;
  ViewId id;
  std::size_t size = 0;
};

/// Up: a member is to be removed. Unless it crashed, the end of its `Suspicion` takes that back.
struct Failed {
  MemberId member{};
  LeaveReason reason{};
};

/// Up, from FD_SOCK: a member's port is closed, which is not yet proof. If the member does not
/// answer either, it has crashed.
struct PortClosed {
  MemberId member{};
  bool was_connected = false;  ///< The port is known to have been open.
};

/// Up, from a reliable layer, repeatedly: this member's application has kept senders waiting.
struct Blocking {
  MemberId member{};
  Duration duration{};
};

/// Down, from VERIFY_SUSPECT: a suspected member has just been reached.
struct Alive {
  MemberId member{};
};

}  // namespace covey
