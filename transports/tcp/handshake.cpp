#include "transports/tcp/handshake.h"

#include <fmt/core.h>

#include <algorithm>

#include "group/link.pb.h"

namespace covey {
namespace {

using std::chrono::milliseconds;

constexpr std::string_view hello_magic = "covey";
constexpr std::uint32_t link_version = 1;

Frame hello_frame(const Hello& hello) {
  wire::Hello message;
  message.set_version(link_version);
  message.set_oldest_version(link_version);
  message.set_role(static_cast<std::uint32_t>(hello.role));
  message.set_id(static_cast<std::uint64_t>(hello.id));
  message.set_host(hello.endpoint.host());
  message.set_port(hello.endpoint.port);
  message.set_group(hello.group);
  message.set_heartbeat_interval_ms(hello.heartbeat_interval / milliseconds(1));
  message.set_heartbeat_timeout_ms(hello.heartbeat_timeout / milliseconds(1));
  return {std::string(hello_magic) + message.SerializeAsString(), {}};
}

Hello::Role counterpart(Hello::Role role) {
  using enum Hello::Role;
  if (role == member) return member;
  return role == client ? router : client;
}

std::string_view role_name(Hello::Role role) {
  if (role == Hello::Role::member) return "a TCP member";
  return role == Hello::Role::client ? "a router's client" : "a router";
}

/// Returns why the peer is unacceptable to `own`, or nothing.
std::string read_hello(std::string_view frame, const Hello& own, Hello& peer) {
  wire::Hello message;
  if (!frame.starts_with(hello_magic) ||
      !message.ParseFromString(std::string(frame.substr(hello_magic.size())))) {
    return "it does not speak Covey's protocol";
  }
  if (message.oldest_version() > link_version || message.version() < link_version) {
    return fmt::format("it speaks versions {} to {} of the protocol, and this end {}",
                       message.oldest_version(), message.version(), link_version);
  }
  peer = {static_cast<Hello::Role>(message.role()),
          MemberId{message.id()},
          Endpoint::parse(message.host(), message.port()).value_or(Endpoint{}),
          message.group(),
          milliseconds(message.heartbeat_interval_ms()),
          milliseconds(message.heartbeat_timeout_ms())};
  if (peer.role != counterpart(own.role)) {
    return fmt::format("it is {}, not {}", role_name(peer.role), role_name(counterpart(own.role)));
  }
  if (peer.role == Hello::Role::member && peer.endpoint.empty()) return "it gave no address";
  if (peer.role != Hello::Role::router && peer.id == everyone) return "it gave no identity";
  return {};
}

}  // namespace

OutgoingHandshake::OutgoingHandshake(Loop& loop, const StreamOptions& options,
                                     const LocalAddress& local, const Endpoint& peer,
                                     const Hello& own, HandshakeDone done, Failed failed)
    : own_(own),
      done_(std::move(done)),
      failed_(std::move(failed)),
      deadline_(loop),
      dialer_(loop, local, peer, options.connect_timeout,
              [this, &loop, &options](std::optional<Descriptor> socket, int error) {
                if (!socket) return fail(error_text(error), HandshakeFault::absent);
                StreamOwner& owner = *this;
                stream_ = std::make_unique<Stream>(loop, std::move(*socket), Stream::Side::dialed,
                                                   options, owner);
                stream_->send(hello_frame(own_));
                deadline_.start(options.handshake_timeout, [this] {
                  fail("no answer within handshake_timeout", HandshakeFault::absent);
                });
              }) {}

void OutgoingHandshake::received(Stream& /*stream*/, Bytes frame) {
  Hello peer{counterpart(own_.role)};
  const std::string fault = read_hello(frame.view(), own_, peer);
  if (peer.role != counterpart(own_.role)) return fail(fault, HandshakeFault::other_role);
  if (!fault.empty()) return fail(fault, HandshakeFault::unusable);
  deadline_.stop();
  const HandshakeDone done = std::move(done_);
  done(std::move(stream_), peer);
}

void OutgoingHandshake::closed(Stream& /*stream*/, const std::string& fault) {
  if (!fault.empty()) return fail(fault, HandshakeFault::unusable);
  fail("it hung up without a greeting; does it need TLS?", HandshakeFault::absent);
}

void OutgoingHandshake::fail(const std::string& reason, HandshakeFault kind) {
  deadline_.stop();
  stream_.reset();
  const Failed failed = std::move(failed_);
  failed(reason, kind);
}

HandshakeAcceptor::HandshakeAcceptor(Loop& loop, const StreamOptions& options, Descriptor listener,
                                     Hello own, HandshakeDone done, Refused refused)
    : loop_(loop),
      options_(options),
      own_(std::move(own)),
      done_(std::move(done)),
      refused_(std::move(refused)),
      acceptor_(loop, std::move(listener), [this](Descriptor socket, const Endpoint& peer) {
        admit(std::move(socket), peer);
      }) {}

void HandshakeAcceptor::admit(Descriptor socket, const Endpoint& peer) {
  if (pending_.size() == most_unfinished) {
    turn_away(pending_.begin(), "too many connections have not identified themselves");
  }
  const auto pending = pending_.emplace(pending_.end(), loop_);
  StreamOwner& owner = *this;
  pending->peer = peer;
  pending->stream =
      std::make_unique<Stream>(loop_, std::move(socket), Stream::Side::accepted, options_, owner);
  pending->deadline.start(options_.handshake_timeout, [this, pending] {
    turn_away(pending, "it did not identify itself within handshake_timeout");
  });
}

void HandshakeAcceptor::received(Stream& stream, Bytes frame) {
  const auto pending = pending_for(stream);
  // A peer gets this end's greeting even if it is refused, so that it can tell its user what it has
  // reached.
  if (frame.view().starts_with(hello_magic)) stream.send(hello_frame(own_));
  Hello peer;
  const std::string fault = read_hello(frame.view(), own_, peer);
  if (!fault.empty()) return turn_away(pending, fault);
  auto done = std::move(pending->stream);
  pending_.erase(pending);
  done_(std::move(done), peer);
}

void HandshakeAcceptor::closed(Stream& stream, const std::string& fault) {
  turn_away(pending_for(stream), fault);
}

HandshakeAcceptor::PendingHandshakes::iterator HandshakeAcceptor::pending_for(
    const Stream& stream) {
  return std::ranges::find_if(pending_,
                              [&](const auto& one) { return one.stream.get() == &stream; });
}

void HandshakeAcceptor::turn_away(PendingHandshakes::iterator pending, const std::string& reason) {
  if (!reason.empty()) refused_(pending->peer, reason);
  pending_.erase(pending);
}

}  // namespace covey
