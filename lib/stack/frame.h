#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "covey/batch.h"
#include "stack/wire.h"

// A frame, with integers high byte first:
//   magic "CV" (2) | wire version (1) | cluster (8) | origin (8) | destination (8)
//   | size of the headers (2) | headers | body
namespace covey {

inline constexpr std::uint8_t wire_version = 1;
inline constexpr std::size_t frame_prefix_bytes = 29;

enum class FrameFault { none, malformed, other_version, other_cluster };

/// `cluster` is the `stable_hash` of the cluster's name.
Frame encode_frame(std::uint64_t cluster, Batch&& batch);
/// Fills the batch's origin, destination, headers and body, unless it returns a fault.
FrameFault decode_frame(std::uint64_t cluster, const Bytes& frame, Batch& batch);
/// The frame's origin, if it is a sound frame of this cluster to that addressee.
std::optional<MemberId> origin_if_addressed(std::uint64_t cluster, std::string_view frame,
                                            MemberId addressee);

}  // namespace covey
