#pragma once

#include <functional>
#include <map>
#include <string>

#include "protocols/relay/positions.h"
#include "protocols/relay/sequence_filter.h"
#include "stack/timer.h"

namespace covey::relay {

/// Delivers to one member what other sites sent it: in order, never twice, and naming any gap.
class IncomingStreams {
 public:
  struct Handlers {
    PacketSink deliver;
    PacketSink answer;
    std::function<void(const std::string& site)> gap;
  };

  IncomingStreams(Environment& environment, std::string site, Handlers handlers);

  /// Takes DATA or a PROBE from the site master.
  void receive(Packet&& packet);
  /// Takes a multicast of this site. False if the member's state already contains it.
  bool admit_local(const Label& label);

  /// The multicasts that have been delivered, of all sites.
  Positions positions() const { return {multicasts_.all(), push_}; }
  Sequence next_of(MemberId sender) { return multicasts_.of(sender).next; }
  std::uint64_t push() const { return push_; }
  /// The member has taken over a state that contains just these multicasts.
  void continue_from(const Positions& positions);

  /// Sends the acknowledgements that are due.
  void flush();

 private:
  Sequence& next_in_stream(const Label& label);
  bool admit_multicast(const Label& label);
  bool admit_unicast(const Label& label);

  Environment& environment_;
  std::string site_;
  Handlers handlers_;
  RecentSenders<Position> multicasts_;
  std::uint64_t push_ = 0;
  SequenceFilter unicasts_;
  std::map<MemberId, Packet> acks_;
  Timer timer_{environment_, [this] { flush(); }};
};

}  // namespace covey::relay
