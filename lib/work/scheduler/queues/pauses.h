#pragma once

#include <functional>
#include <optional>
#include <set>

#include "scheduler/settings.h"

namespace covey::scheduler {

/// Follows the pauses that the store holds for the whole cluster. Only a change there is applied,
/// so an operator can still pause or resume a queue on one node.
class Pauses {
 public:
  using Apply = std::function<void(int queue, bool paused)>;

  Pauses(Host& host, Apply apply) : host_(host), apply_(std::move(apply)) {}

  void tick();
  /// Whether the store has been read, as it must be before any work starts.
  bool known() const { return paused_.has_value(); }
  /// Takes a change that has just been stored.
  void stored(int queue, bool paused);

 private:
  Host& host_;
  const Apply apply_;
  std::optional<std::set<int>> paused_;
  bool reading_ = false;
  bool outdated_ = false;  ///< A change was stored during the read, which may lack it.
  TimePoint next_;
};

}  // namespace covey::scheduler
