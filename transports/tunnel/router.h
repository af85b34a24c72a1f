#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "covey/log.h"
#include "stack/rate_limit.h"
#include "transports/tcp/handshake.h"

namespace covey {

struct RouterSettings {
  Endpoint bind;
  std::size_t max_clients = 4096;
  /// What may wait for one client. Past it, that client alone loses frames.
  std::size_t queue_bytes = 16'000'000;
  /// What may wait for all clients. Past it, only clients that keep up are served.
  std::size_t total_queue_bytes = 1'000'000'000;
  Duration handshake_timeout = std::chrono::seconds(5);
  std::optional<TlsSettings> tls;
};

struct RouterCounters {
  std::size_t clients = 0;
  std::uint64_t forwarded = 0;
  std::uint64_t dropped = 0;
  std::uint64_t refused = 0;  ///< Connections.
};

/// Passes frames between the clients of each group. It keeps nothing that they do not tell it
/// again when they reconnect, and never looks into a payload. Used on its loop's thread only.
class Router {
 public:
  /// Throws if it cannot listen or load its certificates.
  Router(Loop& loop, RouterSettings settings, LogSink log);
  ~Router();

  Endpoint endpoint() const { return acceptor_.endpoint(); }
  const RouterCounters& counters() const { return counters_; }

 private:
  struct Client;
  struct Group;

  void admit(std::unique_ptr<Stream> stream, const Hello& hello);
  void refuse(std::string_view who, std::string_view reason);
  void remove(Client& client, std::string_view reason);
  void route(Client& sender, const Bytes& frame);
  void forward(Client& to, const Bytes& payload);
  void beat(Client& client);
  void roster_changed(Group& group);
  void send_roster(Client& client);
  Group* other_transport_of(const std::string& name) const;
  void account(Client& client);

  Loop& loop_;
  RouterSettings settings_;
  LogSink log_;
  StreamOptions options_;
  RouterCounters counters_;
  std::size_t queued_bytes_ = 0;
  RateLimit refusal_warning_{std::chrono::seconds(5)};
  std::map<std::string, std::unique_ptr<Group>> groups_;
  HandshakeAcceptor acceptor_;
};

}  // namespace covey
