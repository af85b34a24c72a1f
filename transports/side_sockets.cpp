#include <netinet/tcp.h>

#include <cerrno>
#include <list>

#include "base/limits.h"
#include "transports/sockets.h"

namespace covey {
namespace {

/// No byte crosses a side socket, so only probes find out that the other host has forgotten it.
void probe_when_idle(const Descriptor& socket) {
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, 10);
  set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, 5);
  set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, 6);
}

class SideListener final : public SideSocket {
 public:
  SideListener(Loop& loop, const Endpoint& first, int range)
      : acceptor_(loop, bind_in_range(loop, SOCK_STREAM, scoped(first), range, "port"),
                  [this](Descriptor socket, const Endpoint&) { hold(std::move(socket)); }) {}

  Endpoint endpoint() const override { return acceptor_.endpoint(); }

 private:
  /// A watcher that is pushed out connects again, and so learns that this member lives.
  static constexpr std::size_t most_watchers = limits::members / 4;

  void hold(Descriptor socket) {
    if (watchers_.size() == most_watchers) watchers_.pop_front();
    probe_when_idle(socket);
    const auto held = watchers_.insert(watchers_.end(), std::move(socket));
    held->when_readable([this, held] { watchers_.erase(held); });
  }

  std::list<Descriptor> watchers_;
  // Closed first, so that a watcher that sees the end of its connection is then refused.
  Acceptor acceptor_;
};

class SideWatch final : public SideSocket {
 public:
  SideWatch(Loop& loop, const Endpoint& local, const Endpoint& peer,
            std::function<void(WatchEvent)> report)
      : local_(local),
        report_(std::move(report)),
        reset_(loop),
        dialer_(loop, scoped(local), peer, std::chrono::seconds(2),
                [this](std::optional<Descriptor> socket, int error) {
                  dialed(std::move(socket), error);
                }) {}

  Endpoint endpoint() const override { return socket_ ? local_endpoint(*socket_) : local_; }

 private:
  void dialed(std::optional<Descriptor> socket, int error) {
    if (socket) {
      socket_ = std::move(socket);
      probe_when_idle(*socket_);
      socket_->when_readable([this] { tell(WatchEvent::closed); });
      tell(WatchEvent::connected);
    } else if (error == ECONNRESET || error == EPIPE) {
      // The listener of a dying process completed the handshake before it was closed.
      reset_.start({}, [this] { tell(WatchEvent::closed); });
      tell(WatchEvent::connected);
    } else {
      tell(error == ECONNREFUSED ? WatchEvent::refused : WatchEvent::unreachable);
    }
  }

  void tell(WatchEvent event) {
    const auto report = report_;  // It may destroy this watch.
    report(event);
  }

  Endpoint local_;
  std::function<void(WatchEvent)> report_;
  std::optional<Descriptor> socket_;
  Alarm reset_;
  Dialer dialer_;
};

}  // namespace

std::unique_ptr<SideSocket> Loop::listen(const Endpoint& first, int range) {
  return std::make_unique<SideListener>(*this, first, range);
}

std::unique_ptr<SideSocket> Loop::watch(const Endpoint& local, const Endpoint& peer,
                                        std::function<void(WatchEvent)> report) {
  return std::make_unique<SideWatch>(*this, local, peer, std::move(report));
}

}  // namespace covey
