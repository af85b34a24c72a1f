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

Call::Call(Loop& loop, const StreamOptions& options, const LocalAddress& local,
           const Endpoint& peer, const Hello& own, Greeted greeted, Failed failed)
    : own_(own),
      greeted_(std::move(greeted)),
      failed_(std::move(failed)),
      deadline_(loop),
      dialer_(loop, local, peer, options.connect_timeout,
              [this, &loop, &options](std::optional<Descriptor> socket, int error) {
                if (!socket) return fail(error_text(error), CallFault::absent);
                StreamOwner& owner = *this;
                stream_ = std::make_unique<Stream>(loop, std::move(*socket), Stream::Side::dialed,
                                                   options, owner);
                stream_->send(hello_frame(own_));
                deadline_.start(options.handshake_timeout, [this] {
                  fail("no answer within handshake_timeout", CallFault::absent);
                });
              }) {}

void Call::received(Stream& /*stream*/, Bytes frame) {
  Hello peer{counterpart(own_.role)};
  const std::string fault = read_hello(frame.view(), own_, peer);
  if (peer.role != counterpart(own_.role)) return fail(fault, CallFault::other_role);
  if (!fault.empty()) return fail(fault, CallFault::unusable);
  deadline_.stop();
  const Greeted greeted = std::move(greeted_);
  greeted(std::move(stream_), peer);
}

void Call::closed(Stream& /*stream*/, const std::string& fault) {
  if (!fault.empty()) return fail(fault, CallFault::unusable);
  fail("it hung up without a greeting; does it need TLS?", CallFault::absent);
}

void Call::fail(const std::string& reason, CallFault kind) {
  deadline_.stop();
  stream_.reset();
  const Failed failed = std::move(failed_);
  failed(reason, kind);
}

Reception::Reception(Loop& loop, const StreamOptions& options, Descriptor listener, Hello own,
                     Greeted greeted, Refused refused)
    : loop_(loop),
      options_(options),
      own_(std::move(own)),
      greeted_(std::move(greeted)),
      refused_(std::move(refused)),
      acceptor_(loop, std::move(listener), [this](Descriptor socket, const Endpoint& peer) {
        admit(std::move(socket), peer);
      }) {}

void Reception::admit(Descriptor socket, const Endpoint& peer) {
  if (visitors_.size() == most_unfinished) {
    turn_away(visitors_.begin(), "too many connections have not identified themselves");
  }
  const auto visitor = visitors_.emplace(visitors_.end(), loop_);
  StreamOwner& owner = *this;
  visitor->peer = peer;
  visitor->stream =
      std::make_unique<Stream>(loop_, std::move(socket), Stream::Side::accepted, options_, owner);
  visitor->deadline.start(options_.handshake_timeout, [this, visitor] {
    turn_away(visitor, "it did not identify itself within handshake_timeout");
  });
}

void Reception::received(Stream& stream, Bytes frame) {
  const auto visitor = visitor_of(stream);
  // Even one that is turned away can then tell its user what it has reached.
  if (frame.view().starts_with(hello_magic)) stream.send(hello_frame(own_));
  Hello peer;
  const std::string fault = read_hello(frame.view(), own_, peer);
  if (!fault.empty()) return turn_away(visitor, fault);
  auto greeted = std::move(visitor->stream);
  visitors_.erase(visitor);
  greeted_(std::move(greeted), peer);
}

void Reception::closed(Stream& stream, const std::string& fault) {
  turn_away(visitor_of(stream), fault);
}

Reception::Visitors::iterator Reception::visitor_of(const Stream& stream) {
  return std::ranges::find_if(visitors_,
                              [&](const auto& one) { return one.stream.get() == &stream; });
}

void Reception::turn_away(Visitors::iterator visitor, const std::string& reason) {
  if (!reason.empty()) refused_(visitor->peer, reason);
  visitors_.erase(visitor);
}

}  // namespace covey
