#pragma once

#include <map>
#include <optional>
#include <string>

#include "protocols/relay/packet.h"

namespace covey::relay {

/// How far a member has got in one sender's multicasts.
struct Position {
  Sequence next = 0;  ///< Zero if it has heard nothing of the sender.
  std::string site;
};

/// Says which numbered multicasts a state contains.
struct Positions {
  std::map<MemberId, Position> senders;
  std::uint64_t push = 0;  ///< The last push that the state comes from.

  Sequence next_of(MemberId sender) const;
};

Bytes write_positions(const Positions& positions);
std::optional<Positions> read_positions(const Bytes& bytes);

}  // namespace covey::relay
