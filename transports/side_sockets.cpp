#include <netinet/tcp.h>

#include <algorithm>
#include <cerrno>
#include <list>

#include "base/byte_order.h"
#include "base/limits.h"
#include "transports/sockets.h"

namespace covey {
namespace {

constexpr ssize_t token_bytes = sizeof(std::uint64_t);

/// A side socket is silent after its token, so only probes find out that the other host has
/// forgotten it.
void probe_when_idle(const Descriptor& socket) {
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, 10);
  set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, 5);
  set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, 6);
}

class SocketListener final : public SideListener {
 public:
  SocketListener(Loop& loop, const Endpoint& first, int range)
      : acceptor_(loop, bind_in_range(loop, SOCK_STREAM, scoped(first), range, "port"),
                  [this](Descriptor socket, const Endpoint&) { hold(std::move(socket)); }) {}

  Endpoint endpoint() const override { return acceptor_.endpoint(); }

  bool claim(std::uint64_t token) override {
    const auto found = std::ranges::find(watchers_, token, &Watcher::token);
    if (found == watchers_.end()) return false;
    found->claimed = true;
    return true;
  }

  void close_unclaimed() override {
    std::erase_if(watchers_, [](const Watcher& one) { return one.overdue && !one.claimed; });
    for (Watcher& watcher : watchers_) watcher.overdue = true;
  }

 private:
  struct Watcher {
    Descriptor socket;
    std::uint64_t token = 0;
    bool claimed = false;
    bool overdue = false;
  };
  using Watchers = std::list<Watcher>;

  /// Past this limit a connection is closed. Its watcher connects again, and so learns that this
  /// member is alive.
  static constexpr std::size_t most_watchers = 256;

  void hold(Descriptor socket) {
    if (watchers_.size() == most_watchers) {
      const auto stranger = std::ranges::find(watchers_, false, &Watcher::claimed);
      watchers_.erase(stranger != watchers_.end() ? stranger : watchers_.begin());
    }
    probe_when_idle(socket);
    const auto held = watchers_.insert(watchers_.end(), {std::move(socket)});
    held->socket.when_readable([this, held] { read_token(held); });
  }

  /// Anything other than one whole token ends the connection.
  void read_token(Watchers::iterator held) {
    char bytes[token_bytes + 1];
    if (held->token != 0 || recv(held->socket.get(), bytes, sizeof bytes, 0) != token_bytes) {
      watchers_.erase(held);
      return;
    }
    held->token = load_integer<std::uint64_t>(bytes);
    held->socket.when_readable([this, held] { read_token(held); });
  }

  Watchers watchers_;
  // The listener is closed first, so that a watcher that sees its connection end is refused when it
  // reconnects.
  Acceptor acceptor_;
};

class SideWatch final : public SideSocket {
 public:
  SideWatch(Loop& loop, const Endpoint& local, const Endpoint& peer, std::uint64_t token,
            std::function<void(WatchEvent)> report)
      : local_(local),
        token_(token),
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
      write_token();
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

  /// If this fails the connection has ended, which the reading side reports.
  void write_token() {
    char bytes[token_bytes];
    store_integer(bytes, token_);
    if (token_ != 0) send(socket_->get(), bytes, sizeof bytes, MSG_NOSIGNAL);
  }

  void tell(WatchEvent event) {
    const auto report = report_;  // It may destroy this watch.
    report(event);
  }

  Endpoint local_;
  std::uint64_t token_;
  std::function<void(WatchEvent)> report_;
  std::optional<Descriptor> socket_;
  Alarm reset_;
  Dialer dialer_;
};

}  // namespace

Endpoint Loop::external_address(const std::string& written, const Endpoint& bound) {
  return covey::external_address(written, bound);
}

std::unique_ptr<SideListener> Loop::listen(const Endpoint& first, int range) {
  return std::make_unique<SocketListener>(*this, first, range);
}

std::unique_ptr<SideSocket> Loop::watch(const Endpoint& local, const Endpoint& peer,
                                        std::uint64_t token,
                                        std::function<void(WatchEvent)> report) {
  return std::make_unique<SideWatch>(*this, local, peer, token, std::move(report));
}

}  // namespace covey
