#include "stack/runs.h"

#include <algorithm>
#include <ranges>

#include "base/byte_order.h"
#include "stack/frame.h"

namespace covey {
namespace {

constexpr std::size_t run_size_at = 4;
constexpr std::size_t run_piece_size_at = 6;
constexpr std::size_t run_index_at = 8;
constexpr std::size_t run_header_bytes = 9;
constexpr std::size_t run_overhead = frame_prefix_bytes + run_header_bytes;
/// Beyond this many, the oldest unfinished run is given up.
constexpr std::size_t max_unfinished_runs = 64;

std::size_t count_pieces(std::size_t bytes, std::size_t piece_bytes) {
  return (bytes + piece_bytes - 1) / piece_bytes;
}

}  // namespace

bool sends_runs(const StackEnvironment& stack) {
  for (const ResolvedLayer& layer : stack.resolved().layers) {
    if (layer.type->rank == Rank::as_written) return false;
    if (layer.type->rank == Rank::frag) return stack.wire().lossy;
  }
  return false;
}

std::size_t max_run_bytes(std::size_t datagram_bytes) {
  const std::size_t datagrams = std::min(max_offload_datagrams, max_offload_bytes / datagram_bytes);
  return std::max(datagram_bytes, datagrams * (datagram_bytes - run_overhead));
}

Frame cut_into_run(const Frame& frame, std::string_view prefix, std::uint32_t number,
                   std::size_t datagram_bytes) {
  const std::size_t piece_bytes = datagram_bytes - run_overhead;
  const std::size_t pieces = count_pieces(frame.size(), piece_bytes);
  char header[run_overhead];
  char* own = header + prefix.copy(header, frame_prefix_bytes);
  store_integer(own, number);
  store_integer(own + run_size_at, static_cast<std::uint16_t>(frame.size()));
  store_integer(own + run_piece_size_at, static_cast<std::uint16_t>(piece_bytes));

  Buffer run(frame.size() + pieces * run_overhead);
  char* out = run.data();
  std::string_view head = frame.head;
  std::string_view body = frame.body.view();
  for (std::size_t index = 0; index < pieces; ++index) {
    store_integer(own + run_index_at, static_cast<std::uint8_t>(index));
    out = std::copy_n(header, run_overhead, out);
    const std::size_t of_head = head.copy(out, piece_bytes);
    const std::size_t of_body = body.copy(out + of_head, piece_bytes - of_head);
    head.remove_prefix(of_head);
    body.remove_prefix(of_body);
    out += of_head + of_body;
  }
  return {.body = run.freeze(run.size()), .datagram_bytes = datagram_bytes};
}

std::optional<Bytes> RunCollector::add(MemberId origin, std::string_view body) {
  if (body.size() <= run_header_bytes) return {};
  const auto number = load_integer<std::uint32_t>(&body.front());
  const std::size_t size = load_integer<std::uint16_t>(&body[run_size_at]);
  const std::size_t piece_bytes = load_integer<std::uint16_t>(&body[run_piece_size_at]);
  const std::size_t index = load_integer<std::uint8_t>(&body[run_index_at]);
  const std::size_t offset = index * piece_bytes;
  body.remove_prefix(run_header_bytes);
  if (offset >= size || body.size() != std::min(piece_bytes, size - offset)) return {};
  const std::size_t pieces = count_pieces(size, piece_bytes);
  if (pieces > max_offload_datagrams) return {};

  auto run = std::ranges::find_if(unfinished_ | std::views::reverse, [&](const Run& other) {
    return other.origin == origin && other.number == number && other.frame.size() == size &&
           other.piece_bytes == piece_bytes;
  });
  if (run == unfinished_.rend()) {
    if (unfinished_.size() == max_unfinished_runs) unfinished_.erase(unfinished_.begin());
    unfinished_.push_back({origin, number, piece_bytes, UINT64_MAX >> (64 - pieces), Buffer(size)});
    run = unfinished_.rbegin();
  }
  body.copy(run->frame.data() + offset, body.size());
  run->missing &= ~(std::uint64_t{1} << index);
  if (run->missing != 0) return {};
  Bytes frame = run->frame.freeze(size);
  unfinished_.erase(std::prev(run.base()));
  return frame;
}

}  // namespace covey
