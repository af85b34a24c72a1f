#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "covey/clock.h"
#include "covey/log.h"
#include "store/store.h"

namespace covey::runtime {

/// The parts of a node that share its two channels. The numbers go on the wire.
enum class Topic : char { scheduler = 1, steering = 2, agents = 3, memory_store = 4 };

/// Calls to the store run on worker threads. The calls of one lane run and report back in order.
/// The exception is `unordered`, whose calls each start at once and run in parallel.
enum class Lane { commits, lease, chores, rules, purges, unordered };
inline constexpr int ordered_lanes = 5;

struct StoreResult {
  enum class Kind { ok, unreachable, fenced, restored, rejected, no_room };

  Kind kind = Kind::ok;
  std::string error;

  bool ok() const { return kind == Kind::ok; }
};

using StoreCall = std::function<void(store::Store&)>;
using StoreDone = std::function<void(const StoreResult&)>;
using Action = std::function<void()>;

/// Runs the call, and turns what it throws into a result. A `BrokenInvariant` is passed on.
StoreResult attempt(const StoreCall& call, store::Store& store);

/// Whether a node that stops waits for a piece of work that is under way.
enum class AtStop {
  wait,
  /// Use this for work that may hang. It must own all that it uses, since it may outlive the node.
  abandon,
};

/// The part of the host that worker threads may call.
class WorkerHost {
 public:
  virtual ~WorkerHost() = default;

  virtual TimePoint now() const = 0;
  /// Runs the actions side by side if it can, and returns once all have ended. None may throw.
  virtual void run_together(const std::vector<Action>& actions) const {
    for (const Action& action : actions) action();
  }
};

/// A node's state machines reach the outside world only through this interface. They run on one
/// thread, the event loop. A real node provides threads, channels and clocks; the simulator derives
/// them from a seed. No method blocks, or calls back before it returns.
class Host : public WorkerHost {
 public:
  virtual store::WallTime wall_time() const = 0;
  /// Returns a positive random number.
  virtual std::int64_t random() = 0;
  virtual void log(LogLevel level, const std::string& text) = 0;
  /// Has the loop run the action after the delay.
  virtual void after(Duration delay, Action action) = 0;

  /// Sends the scheduler's load report to every peer, on the load channel.
  virtual void announce(std::string data) = 0;
  /// Sends on the distribution channel: in order, and reliably while the node stays in its view.
  /// `node` may be this one.
  virtual void send(Topic topic, const std::string& node, std::string data) = 0;
  /// Names the lease holders that renew their leases in this node's store. The host must not pass
  /// messages from any other node to the state machines.
  virtual void admit(const std::vector<std::string>& holders) = 0;

  /// Runs `call` on a worker thread, where it must not touch the event loop's data. `done` then
  /// runs on the event loop.
  virtual void with_store(Lane lane, StoreCall call, StoreDone done) = 0;
  /// Has a worker thread run `work`, which may block and must not throw. `done` runs on the loop.
  virtual void execute(Action work, Action done, AtStop at_stop) = 0;
};

}  // namespace covey::runtime
