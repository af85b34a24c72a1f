#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "covey/clock.h"
#include "covey/log.h"
#include "store/store.h"

namespace covey::scheduler {

class Turn;

/// Calls to the store run off the loop. Those of one lane run, and report back, in order.
enum class Lane { commits, lease, chores };
inline constexpr int lane_count = 3;

struct StoreResult {
  enum class Kind { ok, unreachable, fenced, restored };

  Kind kind = Kind::ok;
  std::string error;

  bool ok() const { return kind == Kind::ok; }
};

using StoreCall = std::function<void(store::Store&)>;
using StoreDone = std::function<void(const StoreResult&)>;

/// Runs the call, and turns what it throws into a result.
StoreResult attempt(const StoreCall& call, store::Store& store);

/// All that the scheduler's state machines need of the world. A node provides threads, channels
/// and clocks; the simulation provides them from a seed. No method blocks or calls back at once.
class Host {
 public:
  virtual ~Host() = default;

  virtual TimePoint now() const = 0;
  virtual store::WallTime wall_time() const = 0;
  virtual void log(LogLevel level, const std::string& text) = 0;
  /// To every peer, on the load channel.
  virtual void announce(std::string data) = 0;
  /// On the distribution channel: in order, and reliably while the peer stays in its view.
  virtual void send(const std::string& peer, std::string data) = 0;
  /// These lease holders renew their leases in this node's store. Nothing from any other node may
  /// reach the scheduler.
  virtual void admit(const std::vector<std::string>& holders) = 0;
  /// `call` must touch nothing of the loop's. `done` runs on the loop.
  virtual void with_store(Lane lane, StoreCall call, StoreDone done) = 0;
  /// Has a worker run the turn. `done` runs on the loop.
  virtual void execute(std::shared_ptr<Turn> turn, std::function<void()> done) = 0;
};

}  // namespace covey::scheduler
