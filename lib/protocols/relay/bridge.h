#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "protocols/relay/packet.h"
#include "stack/child_stack.h"
#include "stack/rate_limit.h"
#include "stack/timer.h"

namespace covey::relay {

/// A site's connection to one bridge. Whichever member is the site master joins the bridge's group
/// on the site's behalf.
class Bridge {
 public:
  struct Handlers {
    std::function<void(MemberId from, Packet&&)> receive;
    /// Called when `view` or `is_open` has changed.
    std::function<void()> changed;
  };

  Bridge(StackEnvironment& environment, std::string cluster, ResolvedStack stack,
         Handlers handlers);

  /// Joins or leaves. A stack that cannot start, say on a port still in use, is tried again.
  void want(bool member);
  bool is_open() const { return child_.has_value(); }
  /// Returns the bridge's view, or null if this member is not in it or is leaving it.
  const View* view() const { return view_.get(); }
  void send(MemberId to, Packet&& packet);
  /// Sends to every neighbour by unicast, which keeps the packet in order with everything else that
  /// the neighbour is sent.
  void send_to_each(const Packet& packet);

 private:
  void settle();
  void open();
  void deliver(const Batch& batch);
  void notify(const Event& event);

  StackEnvironment& environment_;
  std::string cluster_;
  ResolvedStack stack_;
  Handlers handlers_;
  bool wanted_ = false;
  bool leaving_ = false;
  bool ended_ = false;
  std::shared_ptr<const View> view_;
  std::optional<ChildStack> child_;
  Timer timer_{environment_, [this] { settle(); }};
  CappedWarning failed_{environment_, "bridge_failures"};
  CappedWarning malformed_{environment_, "malformed_frames"};
};

}  // namespace covey::relay
