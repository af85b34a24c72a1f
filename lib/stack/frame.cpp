#include "stack/frame.h"

#include "base/byte_order.h"

namespace covey {
namespace {

constexpr std::uint16_t frame_magic = 0x4356;
constexpr std::size_t version_at = 2;
constexpr std::size_t cluster_at = 3;
constexpr std::size_t origin_at = 11;
constexpr std::size_t destination_at = 19;
constexpr std::size_t headers_size_at = 27;

FrameFault check_prefix(std::uint64_t cluster, std::string_view frame) {
  if (frame.size() < frame_prefix_bytes) return FrameFault::malformed;
  const char* in = &frame.front();
  if (load_integer<std::uint16_t>(in) != frame_magic) return FrameFault::malformed;
  if (load_integer<std::uint8_t>(in + version_at) != wire_version) return FrameFault::other_version;
  if (load_integer<std::uint64_t>(in + cluster_at) != cluster) return FrameFault::other_cluster;
  return FrameFault::none;
}

}  // namespace

Frame encode_frame(std::uint64_t cluster, Batch&& batch) {
  Frame frame{std::string(frame_prefix_bytes + batch.headers.size(), '\0'), std::move(batch.body)};
  char* out = frame.head.data();
  store_integer(out, frame_magic);
  store_integer(out + version_at, wire_version);
  store_integer(out + cluster_at, cluster);
  store_integer(out + origin_at, static_cast<std::uint64_t>(batch.origin));
  store_integer(out + destination_at, static_cast<std::uint64_t>(batch.destination));
  store_integer(out + headers_size_at, static_cast<std::uint16_t>(batch.headers.size()));
  batch.headers.copy(out + frame_prefix_bytes, batch.headers.size());
  return frame;
}

FrameFault decode_frame(std::uint64_t cluster, const Bytes& frame, Batch& batch) {
  if (const FrameFault fault = check_prefix(cluster, frame.view()); fault != FrameFault::none) {
    return fault;
  }
  const char* in = frame.data();
  const MemberId origin{load_integer<std::uint64_t>(in + origin_at)};
  const std::size_t headers = load_integer<std::uint16_t>(in + headers_size_at);
  if (origin == everyone || headers > frame.size() - frame_prefix_bytes)
    return FrameFault::malformed;
  batch.origin = origin;
  batch.destination = MemberId{load_integer<std::uint64_t>(in + destination_at)};
  batch.headers.assign(in + frame_prefix_bytes, headers);
  batch.body = frame.slice(frame_prefix_bytes + headers);
  return FrameFault::none;
}

std::optional<MemberId> origin_if_addressed(std::uint64_t cluster, std::string_view frame,
                                            MemberId addressee) {
  if (check_prefix(cluster, frame) != FrameFault::none) return {};
  if (MemberId{load_integer<std::uint64_t>(&frame[destination_at])} != addressee) return {};
  return MemberId{load_integer<std::uint64_t>(&frame[origin_at])};
}

}  // namespace covey
