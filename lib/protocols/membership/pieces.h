#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "covey/bytes.h"
#include "covey/view.h"

// Membership messages can be larger than a datagram, and go to members that no reliable stream
// reaches yet. They are cut into pieces that are identified by the message's content, so each
// repetition of a message fills the holes that the last one left.
namespace covey {

struct Piece {
  std::string header;
  Bytes body;
};

/// `room` is the most that a piece's header and body may take together. If `base` is not zero, the
/// message is of use only to those who hold a view of that number.
std::vector<Piece> cut_into_pieces(std::string message, std::size_t room, std::uint64_t base = 0);

class PieceCollector {
 public:
  /// The whole message, if this piece completes it. Invalid pieces complete nothing, and nor do
  /// those that are for another view than the one numbered `held`.
  std::optional<Bytes> add(MemberId sender, const Piece& piece, std::uint64_t held = 0);

 private:
  struct Partial {
    MemberId sender;
    std::uint64_t digest;
    std::size_t total;
    std::map<std::size_t, std::string> pieces;  ///< By offset.
    std::size_t size = 0;
  };

  std::list<Partial> partials_;  ///< The most recently used first.
};

}  // namespace covey
