#pragma once

#include <functional>
#include <vector>

#include "transports/tcp/handshake.h"
#include "transports/tunnel/tunnel_format.h"

namespace covey {

/// A member's connection to one router. It reconnects whenever the connection is lost.
class RouterLink final : StreamOwner {
 public:
  /// What all links of one member share.
  struct Setup {
    Loop& loop;
    Environment& environment;
    StreamOptions options;
    LocalAddress local;
    Hello hello;
    Duration longest_pause;
    WireReceiver& receiver;
    /// It has connected, or an attempt has failed.
    std::function<void()> settled;
  };

  RouterLink(const Setup& setup, HostPort router);

  bool connected() const { return stream_ != nullptr && registered_; }
  /// Whether its first attempt to connect is still under way.
  bool starting() const { return starting_; }
  bool quiet() const { return silence_.quiet(); }
  /// Returns the members that are connected to the router, in order of id.
  const std::vector<MemberId>& roster() const { return roster_; }
  bool reaches(MemberId member) const;
  /// Requires `connected`. Returns false if the queue is full.
  bool send(MemberId to, Frame frame);

 private:
  void connect();
  void dial(const std::vector<Endpoint>& addresses);
  void beat();
  void received(Stream& stream, Bytes frame) override;
  void closed(Stream& stream, const std::string& fault) override;
  void read_roster(std::string_view bytes);
  void retry(const std::string& reason);
  void report_mismatch(std::string_view finding) const;
  void log(LogLevel level, std::string_view text) const;

  const Setup& setup_;
  HostPort router_;
  std::unique_ptr<OutgoingHandshake> call_;
  std::unique_ptr<Stream> stream_;
  std::vector<MemberId> roster_;
  tunnel::SilenceDetector silence_;
  bool registered_ = false;
  bool starting_ = true;
  unsigned failures_ = 0;  ///< Since it was last connected.
  std::string last_reason_;
  Alarm alarm_;
  Lifetime lifetime_;
};

}  // namespace covey
