#include "protocols/membership/pieces.h"

#include <doctest/doctest.h>

namespace covey {

TEST_CASE("pieces fit their room, and a repetition fills the holes of the last") {
  std::string message;
  for (int i = 0; i < 1000; ++i) message += std::to_string(i);
  const std::vector<Piece> pieces = cut_into_pieces(message, 300);
  REQUIRE(pieces.size() > 9);
  for (const Piece& piece : pieces) CHECK(piece.header.size() + piece.body.size() <= 300);

  PieceCollector collector;
  const MemberId sender{1};
  for (std::size_t i = 0; i < pieces.size(); i += 2) CHECK_FALSE(collector.add(sender, pieces[i]));
  std::optional<Bytes> whole;
  for (auto piece = pieces.rbegin(); !whole && piece != pieces.rend(); ++piece) {
    whole = collector.add(sender, *piece);
  }
  REQUIRE(whole);
  CHECK(whole->view() == message);
}

TEST_CASE("pieces of different messages or senders never complete each other") {
  const auto ones = cut_into_pieces(std::string(400, '1'), 300);
  const auto twos = cut_into_pieces(std::string(400, '2'), 300);
  REQUIRE(ones.size() == 2);
  PieceCollector collector;
  CHECK_FALSE(collector.add(MemberId{1}, ones[0]));
  CHECK_FALSE(collector.add(MemberId{1}, twos[1]));
  CHECK_FALSE(collector.add(MemberId{2}, ones[1]));
  CHECK(collector.add(MemberId{1}, ones[1]));
}

}  // namespace covey
