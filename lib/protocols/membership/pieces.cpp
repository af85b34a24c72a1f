#include "protocols/membership/pieces.h"

#include <algorithm>

#include "base/hash.h"
#include "base/limits.h"
#include "group/membership.pb.h"

namespace covey {
namespace {

constexpr std::size_t max_piece_header_bytes = 31;
constexpr std::size_t min_piece_bytes = 32;
/// The largest message is a full view in which every member has the most metadata allowed, plus
/// framing.
constexpr std::size_t max_membership_bytes = 2 * limits::members * limits::metadata_bytes;
constexpr std::size_t max_partial_messages = 8;

}  // namespace

std::vector<Piece> cut_into_pieces(std::string message, std::size_t room, std::uint64_t base) {
  const Bytes whole(std::move(message));
  if (whole.size() <= room) return {{{}, whole}};
  wire::Piece header;
  header.set_digest(stable_hash(whole.view()));
  header.set_total(whole.size());
  header.set_base(base);
  std::vector<Piece> pieces;
  const std::size_t step = room - max_piece_header_bytes;
  for (std::size_t offset = 0; offset < whole.size(); offset += step) {
    header.set_offset(offset);
    pieces.push_back({header.SerializeAsString(), whole.slice(offset, step)});
  }
  return pieces;
}

std::optional<Bytes> PieceCollector::add(MemberId sender, const Piece& piece, std::uint64_t held) {
  if (piece.header.empty()) return piece.body;
  wire::Piece header;
  if (!header.ParseFromString(piece.header) || header.total() > max_membership_bytes) return {};
  if (header.base() != 0 && header.base() != held) return {};
  const std::size_t end = header.offset() + piece.body.size();
  if (piece.body.empty() || (piece.body.size() < min_piece_bytes && end != header.total()))
    return {};

  const auto found = std::ranges::find_if(partials_, [&](const Partial& partial) {
    return partial.sender == sender && partial.digest == header.digest();
  });
  if (found != partials_.end()) {
    partials_.splice(partials_.begin(), partials_, found);
  } else {
    partials_.push_front({sender, header.digest(), header.total()});
    if (partials_.size() > max_partial_messages) partials_.pop_back();
  }
  Partial& partial = partials_.front();
  if (partial.pieces.try_emplace(header.offset(), piece.body.view()).second) {
    partial.size += piece.body.size();
  }
  if (partial.size < partial.total) return {};

  std::string whole;
  for (const auto& [offset, bytes] : partial.pieces) whole += bytes;
  const bool intact = stable_hash(whole) == partial.digest;
  partials_.pop_front();
  if (!intact) return {};
  return Bytes(std::move(whole));
}

}  // namespace covey
