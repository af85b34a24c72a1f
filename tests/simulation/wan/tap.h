#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "simulated/group.h"

namespace covey::sim {

/// Keeps all frames that go to one machine, and hands it frames as if they came from the network.
class Tap {
 public:
  Tap(Group& group, Machine machine) {
    group.network().filter = [this, machine](const Port&, const Port& to, std::string_view frame) {
      if (to.machine != machine) return true;
      frames.emplace_back(frame);
      receiver_ = to.receiver;
      return !hold_back;
    };
  }

  void inject(const std::string& frame) const {
    receiver_->receive(Bytes(frame), address_of(9, 1));
  }

  bool saw(std::string_view text) const {
    return std::ranges::any_of(
        frames, [&](const std::string& frame) { return frame.find(text) != std::string::npos; });
  }

  std::vector<std::string> frames;
  bool hold_back = false;

 private:
  WireReceiver* receiver_ = nullptr;
};

}  // namespace covey::sim
