#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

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
  /// The coordinator of the member's view.
  Contact coordinator;
  std::size_t view_size = 0;
  /// The member's layers that change the bytes on the wire, if its message named them.
  std::optional<std::string> wire_layers;

  bool joining() const { return coordinator.id == everyone; }
};

/// Up, from MERGE at a coordinator: ask the other group to merge this member's group into it.
struct MergeInto {
  Found group;
};

/// Up, from FD_ALL: a heartbeat named a view other than this member's, or has ceased to.
struct OtherView {
  Contact holder;
  ViewId id;
  std::size_t size = 0;
};

/// Up: a member is to be removed. Unless it crashed, a later `Suspicion` that clears it cancels the
/// removal.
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

/// Up, from a reliable layer, repeatedly: the application at `member` has kept senders waiting.
/// FLUSH and FORK, which take over flow control, send it down for that layer to report.
struct Blocking {
  MemberId member{};
  Duration duration{};
  bool multicasts = false;  ///< Going down: it is for NAKACK, and not for UNICAST.
  std::string fork = {};    ///< Going down: the fork that is slow, if it is one.
};

/// Up, from FD_ALL in a large view: the members that this one hears, and so can ask about a
/// suspect.
struct Witnesses {
  std::vector<MemberId> members;
};

/// Down, from VERIFY_SUSPECT: a suspected member has just been reached.
struct Alive {
  MemberId member{};
};

}  // namespace covey
