#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "command.h"
#include "covey/channel.h"

namespace covey::tool {

/// The stack that a benchmark's members run on loopback, as its options describe it.
class LoopbackGroup {
 public:
  std::vector<Option> options();
  /// Checks the options, and picks ports and a name for a new group.
  void prepare(std::size_t members);
  ChannelOptions member(std::size_t index) const;

  const std::string& transport() const { return transport_; }
  bool udp() const { return transport_ == "udp"; }
  /// The payload of the largest datagram.
  std::size_t datagram_bytes() const;

 private:
  std::string transport_ = "tcp";
  std::string stack_;
  std::string layers_;
  std::int64_t mtu_ = 1400;
  Defines variables_;
  std::vector<std::uint16_t> ports_;
  std::string cluster_;
};

/// Connects, and returns once the view has that many members. Throws `Error` if it takes a minute.
void join_whole_group(Channel& channel, std::size_t members);

}  // namespace covey::tool
