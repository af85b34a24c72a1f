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
  Endpoint endpoint;  ///< Of a member.
  std::string group;  ///< Of a router's client, like the two times.
  Duration heartbeat_interval{};
  Duration heartbeat_timeout{};
};

/// Gets a stream whose peer has identified itself, and must `hand_to` it or destroy it.
using Greeted = std::function<void(std::unique_ptr<Stream> stream, const Hello& peer)>;

enum class CallFault {
  absent,      ///< Nobody answered.
  unusable,    ///< The peer is set up wrongly, or is not Covey.
  other_role,  ///< A TCP member answered in place of a router, or the reverse.
};

/// Connects and exchanges greetings. Either callback may destroy it.
class Call final : StreamOwner {
 public:
  using Failed = std::function<void(const std::string& reason, CallFault kind)>;

  /// `options` must outlive it.
  Call(Loop& loop, const StreamOptions& options, const LocalAddress& local, const Endpoint& peer,
       const Hello& own, Greeted greeted, Failed failed);

 private:
  void received(Stream& stream, Bytes frame) override;
  void closed(Stream& stream, const std::string& fault) override;
  void fail(const std::string& reason, CallFault kind);

  Hello own_;
  Greeted greeted_;
  Failed failed_;
  std::unique_ptr<Stream> stream_;
  Alarm deadline_;
  Dialer dialer_;
};

/// Accepts connections and exchanges greetings, within limits on their number and time.
class Reception final : StreamOwner {
 public:
  /// Past this, the oldest is dropped; so stalled handshakes cannot lock others out.
  static constexpr std::size_t most_unfinished = 256;

  using Refused = std::function<void(const Endpoint& peer, const std::string& reason)>;

  /// `options` must outlive it. Neither callback may destroy it.
  Reception(Loop& loop, const StreamOptions& options, Descriptor listener, Hello own,
            Greeted greeted, Refused refused);

  Endpoint endpoint() const { return acceptor_.endpoint(); }

 private:
  struct Visitor {
    explicit Visitor(Host& host) : deadline(host) {}

    Endpoint peer;
    std::unique_ptr<Stream> stream;
    Alarm deadline;
  };
  using Visitors = std::list<Visitor>;

  void admit(Descriptor socket, const Endpoint& peer);
  void received(Stream& stream, Bytes frame) override;
  void closed(Stream& stream, const std::string& fault) override;
  Visitors::iterator visitor_of(const Stream& stream);
  void turn_away(Visitors::iterator visitor, const std::string& reason);

  Loop& loop_;
  const StreamOptions& options_;
  Hello own_;
  Greeted greeted_;
  Refused refused_;
  Visitors visitors_;
  Acceptor acceptor_;
};

}  // namespace covey
