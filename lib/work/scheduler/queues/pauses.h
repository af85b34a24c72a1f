#pragma once

#include <functional>
#include <map>

#include "scheduler/settings.h"
#include "store/pauses.h"

namespace covey::scheduler {

/// Keeps this node's queues paused as the store says, and until their pauses end. An operator can
/// resume on one node a queue that is paused on all.
class Pauses {
 public:
  using Apply = std::function<void(int queue, bool paused)>;

  Pauses(const Settings& settings, Host& host, Apply apply)
      : settings_(settings), host_(host), apply_(std::move(apply)) {}

  void tick();
  /// Takes the store's settings, from a read that began at this time.
  void follow(const store::ClusterSettings& stored, TimePoint read);
  /// Obeys an operator. `until` is zero to resume. An order for all nodes is in the store already,
  /// and one for this node is stored as soon as it can be.
  void order(int queue, store::WallTime until, bool everywhere);
  bool saved() const { return unsaved_.empty(); }

 private:
  /// Until when a queue is paused, on all nodes and on this one.
  struct Ends {
    store::WallTime all = 0;
    store::WallTime own = 0;

    bool operator==(const Ends&) const = default;
  };

  void apply_ends();
  void save();

  const Settings& settings_;
  Host& host_;
  const Apply apply_;
  PerQueue<Ends> stored_;  ///< As last known.
  PerQueue<store::WallTime> until_;
  std::map<int, store::WallTime> unsaved_;
  bool saving_ = false;
  TimePoint next_save_;
  TimePoint changed_;  ///< A read that began before this may lack an order.
};

}  // namespace covey::scheduler
