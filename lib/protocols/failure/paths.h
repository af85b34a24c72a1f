#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

// Members are numbered by their place in the view.
namespace covey {

/// A set of members, one bit each. Bits beyond its end are clear, so the usual one is empty.
using MemberBits = std::string;

void set_member_bit(MemberBits& bits, std::size_t member);
bool has_member_bit(const MemberBits& bits, std::size_t member);

/// For each member, the members that it reports not hearing directly; null if it has not reported
/// lately.
using LinkReports = std::vector<const MemberBits*>;

/// A frame passes through at most so many members on its way.
inline constexpr std::uint32_t max_detour_hops = 3;

/// Returns, for each member, the first hop on the way to it. That is the member itself if the
/// direct link works, or if no other path does. `turn` varies the choice, so that a path that only
/// seemed to work is not kept.
std::vector<std::size_t> first_hops(const LinkReports& reports, std::size_t self, std::size_t turn);

}  // namespace covey
