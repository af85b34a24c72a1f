#pragma once

#include <map>

#include "protocols/failure/heartbeat_timing.h"
#include "stack/indexed_view.h"
#include "stack/rate_limit.h"

namespace covey {

/// Warns if unicasts from a member arrive while its multicasts do not. It checks those who
/// multicast all the time: everyone in a small view, and the coordinator in a large one.
class MulticastCheck {
 public:
  MulticastCheck(Environment& environment, const HeartbeatTiming& timing)
      : environment_(environment), timing_(timing) {}

  void install(std::shared_ptr<const IndexedView> view);
  void note_frame(MemberId from, bool multicast);
  void tick();

 private:
  struct Silence {
    Duration of_all{};
    Duration of_multicasts{};
  };

  Environment& environment_;
  const HeartbeatTiming timing_;
  std::shared_ptr<const IndexedView> view_;
  std::map<MemberId, Silence> senders_;
  RateLimit warning_;
  std::uint64_t& affected_ = environment_.gauge("members_heard_only_by_unicast");
};

}  // namespace covey
