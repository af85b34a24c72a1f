#pragma once

#include <cstddef>

// The limits that more than one module must agree on.
namespace covey::limits {

inline constexpr std::size_t message_bytes = std::size_t{128} << 20;
/// Messages are packed into batches of up to this size; a larger message travels alone.
inline constexpr std::size_t batch_bytes = 60'000;
/// No transport carries a larger frame.
inline constexpr std::size_t frame_bytes = std::size_t{1} << 20;
inline constexpr std::size_t members = 4096;
/// The longest name of a member, a cluster or a fork.
inline constexpr std::size_t name_bytes = 255;
/// The most that the keys and values of one member's metadata may take together.
inline constexpr std::size_t metadata_bytes = 4096;
/// The most forks that one channel may have open.
inline constexpr std::size_t forks = 256;

}  // namespace covey::limits
