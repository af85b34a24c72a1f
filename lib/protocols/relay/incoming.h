#pragma once

#include <functional>
#include <map>
#include <string>

#include "protocols/relay/sequence_filter.h"
#include "stack/timer.h"

namespace covey::relay {

/// Delivers to one member what other sites sent it: in order, never twice, and naming any gap.
class IncomingStreams {
 public:
  struct Handlers {
    PacketSink answer;
    std::function<void(const std::string& site)> gap;
  };

  IncomingStreams(Environment& environment, std::string site, Handlers handlers);

  /// Takes DATA or a PROBE from the site master.
  void receive(Packet&& packet);
  /// Sends the acknowledgements that are due.
  void flush();

 private:
  bool admit_multicast(const Label& label);
  bool admit_unicast(const Label& label);

  Environment& environment_;
  std::string site_;
  Handlers handlers_;
  NextSequences multicasts_;
  SequenceFilter unicasts_;
  std::map<MemberId, Packet> acks_;
  Timer timer_{environment_, [this] { flush(); }};
};

}  // namespace covey::relay
