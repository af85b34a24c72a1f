#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "stack/host.h"

namespace covey {

/// The real machine: timers, sockets and look-ups on one thread. Only `post`, `try_turn` and
/// `stop` are thread-safe; all else belongs to the thread in `run`, or to any one thread while none
/// is. Wires and side sockets must be destroyed before their loop.
class Loop final : public Host {
 public:
  Loop();
  /// Drops pending callbacks. Gives off-loop jobs a moment to end, then leaves them behind.
  ~Loop() override;

  /// Runs callbacks until `stop`, even one called earlier. May be called again afterwards.
  void run();
  void stop();
  /// Runs `action` on the loop, after all that was posted before it.
  void post(std::function<void()> action);
  /// Runs `action` on the calling thread as if it were a callback of the loop, which saves waking
  /// the loop. Returns false, and runs nothing, unless the loop is idle. It succeeds only once
  /// between two of the loop's own callbacks, so that a burst of work is still done in batches.
  /// Not for the thread in `run`.
  bool try_turn(const std::function<void()>& action);
  /// Says that an answer is expected soon. The loop then looks for it for up to 100 us before it
  /// sleeps, since waking from sleep takes longer than a short round trip. Only for the thread in
  /// `run`.
  void poll_next();

  TimePoint now() const override { return Clock::now(); }
  TimerId start_timer(Duration delay, std::function<void()> action) override;
  void cancel_timer(TimerId timer) override;
  std::uint64_t random() override;
  void resolve(const HostPort& host, std::function<void(std::vector<Endpoint>)> done) override;
  void run_off_loop(std::function<void()> job, std::function<void()> done) override;
  std::unique_ptr<Wire> open_wire(const ResolvedLayer& transport, Environment& environment,
                                  WireReceiver& receiver) override;
  std::shared_ptr<Disk> open_disk(const std::string& folder) override;
  Endpoint external_address(const std::string& written, const Endpoint& bound) override;
  std::unique_ptr<SideListener> listen(const Endpoint& first, int range) override;
  std::unique_ptr<SideSocket> watch(const Endpoint& local, const Endpoint& peer,
                                    std::uint64_t token,
                                    std::function<void(WatchEvent)> report) override;

 private:
  friend class Descriptor;
  friend class TurnEnd;
  struct Core;
  std::unique_ptr<Core> core_;
};

}  // namespace covey
