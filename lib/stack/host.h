#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "covey/protocol.h"
#include "stack/disk.h"
#include "stack/resolve.h"
#include "stack/wire.h"

namespace covey {

/// Closes its socket when destroyed, which a callback of that socket may do. None runs afterwards.
class SideSocket {
 public:
  virtual ~SideSocket() = default;
  /// The local address.
  virtual Endpoint endpoint() const = 0;
};

/// Accepts connections and holds them open. It reads one token from each, and writes nothing.
class SideListener : public SideSocket {
 public:
  /// Keeps the connection that sent this token from now on. False if there is none.
  virtual bool claim(std::uint64_t token) = 0;
  /// Closes the connections that have been unclaimed since the previous call.
  virtual void close_unclaimed() = 0;
};

/// A watch reports `connected` and later `closed`, or else one of the other two.
enum class WatchEvent { connected, closed, refused, unreachable };

/// The machine under a stack: the Asio loop, or the simulator. It is used on its loop thread only,
/// outlives its stacks, and runs every callback from the loop, never from inside a call to it.
class Host {
 public:
  virtual ~Host() = default;

  virtual TimePoint now() const = 0;
  /// It may jump, so no timeout depends on it.
  virtual std::chrono::system_clock::time_point time_of_day() const {
    return std::chrono::system_clock::now();
  }
  virtual TimerId start_timer(Duration delay, std::function<void()> action) = 0;
  virtual void cancel_timer(TimerId timer) = 0;
  virtual std::uint64_t random() = 0;
  virtual void resolve(const HostPort& host, std::function<void(std::vector<Endpoint>)> done) = 0;
  virtual void run_off_loop(std::function<void()> job, std::function<void()> done) = 0;

  /// Returns the view `next` as a member holds it whose last view was `previous`, or zero if it had
  /// none. The simulator may hand one copy to thousands of members, and call `make` only once.
  using MakeView = std::function<std::shared_ptr<const IndexedView>()>;
  virtual std::shared_ptr<const IndexedView> share_view(const ViewId& /*previous*/,
                                                        const ViewId& /*next*/,
                                                        const MakeView& make) {
    return make();
  }

  /// Binds the transport. `environment` is the transport layer's, for identity, log and counters.
  /// Throws an error that names the attribute at fault.
  virtual std::unique_ptr<Wire> open_wire(const ResolvedLayer& transport, Environment& environment,
                                          WireReceiver& receiver) = 0;

  /// Makes the folder if it is missing. Blocks, so it is only for `Protocol::start`. Throws
  /// `Error`.
  virtual std::shared_ptr<Disk> open_disk(const std::string& folder) = 0;

  /// What an `external_addr` names, in the IP version of `bound`. Blocks, so it is only for
  /// `Protocol::start`. Throws `ConfigError` if nothing fits.
  virtual Endpoint external_address(const std::string& written, const Endpoint& bound) = 0;
  /// Listens on the first free TCP port from `first.port` to `first.port + range` (any if it is 0).
  /// Throws `Error` if there is none.
  virtual std::unique_ptr<SideListener> listen(const Endpoint& first, int range) = 0;
  /// Connects to such a listener from `local`'s address, writes `token` unless it is zero, and
  /// reports what becomes of the connection.
  virtual std::unique_ptr<SideSocket> watch(const Endpoint& local, const Endpoint& peer,
                                            std::uint64_t token,
                                            std::function<void(WatchEvent)> report) = 0;
};

}  // namespace covey
