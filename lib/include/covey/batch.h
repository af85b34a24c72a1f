#pragma once

#include <any>
#include <memory>
#include <optional>
#include <string>
#include <variant>

#include "covey/bytes.h"
#include "covey/clock.h"
#include "covey/endpoint.h"
#include "covey/view.h"

// What travels between the layers of a stack: batches and events. All are plain values.
namespace covey {

/// The unit of the data path: packed messages with one origin, destination and set of flags.
struct Batch {
  MemberId origin{};
  MemberId destination = everyone;
  bool unreliable = false;   ///< Sent once, outside the send windows.
  bool no_loopback = false;  ///< A multicast that is not delivered to its sender.
  /// Going down, if set: the place to send to, whatever the destination. Going up: the source.
  Endpoint endpoint;
  /// Across sites: the addressee going down, and the sender going up. Otherwise null.
  std::shared_ptr<const Member> remote;
  std::string headers;  ///< Used through `Protocol::push_header` and `Protocol::pop_header`.
  Bytes body;
  /// Going down: a unicast that confirms or repairs a multicast, which other members relay in a
  /// large group without IP multicast.
  bool relayed = false;
  /// Going up, from FLUSH: the view in which the batch was sent. Otherwise its number is zero.
  ViewId sent_in = {};
  /// Going down: a multicast that goes to no other site.
  bool this_site_only = false;
  /// Going down: a multicast of discovery, for all the clients of TCP's routers.
  bool to_routers = false;
};

/// Down: join the group. The first `ViewChange` is the answer.
struct Connect {
  std::size_t quorum = 0;  ///< These two are as in `ChannelOptions`.
  bool join_only = false;
};

/// Down: finish sending and leave. A layer may hold it for a bounded time. `Left` is the answer.
struct Leave {
  /// Until when to wait for messages to arrive. If there is none, each layer has its own timeout.
  std::optional<TimePoint> deadline;
};

/// Up: this member is out of the group.
struct Left {};

class IndexedView;

/// Down and up from GMS. Every layer sees the same views in the same order, but FLUSH may keep
/// some from the layers above it.
struct ViewChange {
  std::shared_ptr<const View> view;
  bool merged = false;  ///< This view follows a merge, or one that this member skipped did.
  /// The same view, for Covey's own layers. Its type is not public.
  std::shared_ptr<const IndexedView> indexed = nullptr;
};

/// Up: a member is suspected of having failed, or no longer is.
struct Suspicion {
  MemberId member{};
  bool suspected = true;
};

/// Up: the window to a destination (`everyone` for multicasts) filled, or has room again.
/// Batches sent while it is blocked are kept, so the sender must stop for memory to stay bounded.
struct Flow {
  MemberId destination{};
  bool blocked = true;
};

/// Down: the application has fallen behind, or has caught up. Senders get no credit meanwhile.
struct Pause {
  bool paused = true;
};

struct BuiltinSignal;

/// Either way: a message for one layer, or for the application. Every other layer passes it on.
struct Signal {
  /// A value of any type, which an application and its own layers exchange.
  std::any value = {};
  /// Set in place of `value` by Covey's own layers. Its type is not public.
  std::shared_ptr<const BuiltinSignal> builtin = nullptr;
};

using Event = std::variant<Connect, Leave, Left, ViewChange, Suspicion, Flow, Pause, Signal>;

/// The `T` that the event signals, or null.
template <typename T>
const T* signal_if(const Event& event) {
  const auto* signal = std::get_if<Signal>(&event);
  return signal != nullptr ? std::any_cast<T>(&signal->value) : nullptr;
}

}  // namespace covey
