#pragma once

#include <functional>
#include <list>
#include <memory>
#include <string>

#include "transports/sockets.h"
#include "transports/tcp/stream.h"

namespace covey {

/// How each end of a connection introduces itself.
struct Hello {
  enum class Role { member = 1, client = 2, router = 3 };

  Role role = Role::member;
  MemberId id{};
  Endpoint endpoint;  ///< Of a member on TCP, also as the client of a router.
  /// The group and the two heartbeat times are set only by a router's client.
  std::string group;
  Duration heartbeat_interval{};
  Duration heartbeat_timeout{};
};

/// Gets a stream whose peer has identified itself, and must `hand_to` it or destroy it.
using HandshakeDone = std::function<void(std::unique_ptr<Stream> stream, const Hello& peer)>;

enum class HandshakeFault {
  absent,      ///< Nobody answered.
  unusable,    ///< The peer is set up wrongly, or is not Covey.
  other_role,  ///< A TCP member answered in place of a router, or the reverse.
};

/// Connects and exchanges greetings. Either callback may destroy it.
class OutgoingHandshake final : StreamOwner {
 public:
  using Failed = std::function<void(const std::string& reason, HandshakeFault kind)>;

  /// `options` must outlive it.
  OutgoingHandshake(Loop& loop, const StreamOptions& options, const LocalAddress& local,
                    const Endpoint& peer, const Hello& own, HandshakeDone done, Failed failed);

 private:
  void received(Stream& stream, Bytes frame) override;
  void closed(Stream& stream, const std::string& fault) override;
  void fail(const std::string& reason, HandshakeFault kind);

  Hello own_;
  HandshakeDone done_;
  Failed failed_;
  std::unique_ptr<Stream> stream_;
  Alarm deadline_;
  Dialer dialer_;
};

/// Accepts connections and exchanges greetings, within limits on their number and time.
class HandshakeAcceptor final : StreamOwner {
 public:
  /// Past this, the oldest is dropped; so stalled handshakes cannot lock others out.
  static constexpr std::size_t most_unfinished = 256;

  using Refused = std::function<void(const Endpoint& peer, const std::string& reason)>;

  /// `options` must outlive it. Neither callback may destroy it.
  HandshakeAcceptor(Loop& loop, const StreamOptions& options, Descriptor listener, Hello own,
                    HandshakeDone done, Refused refused);

  Endpoint endpoint() const { return acceptor_.endpoint(); }

 private:
  struct PendingHandshake {
    explicit PendingHandshake(Host& host) : deadline(host) {}

    Endpoint peer;
    std::unique_ptr<Stream> stream;
    Alarm deadline;
  };
  using PendingHandshakes = std::list<PendingHandshake>;

  void admit(Descriptor socket, const Endpoint& peer);
  void received(Stream& stream, Bytes frame) override;
  void closed(Stream& stream, const std::string& fault) override;
  PendingHandshakes::iterator pending_for(const Stream& stream);
  void turn_away(PendingHandshakes::iterator pending, const std::string& reason);

  Loop& loop_;
  const StreamOptions& options_;
  Hello own_;
  HandshakeDone done_;
  Refused refused_;
  PendingHandshakes pending_;
  Acceptor acceptor_;
};

}  // namespace covey
