#pragma once

// A member's role is among the entries that it advertises, because every release passes those on.
namespace covey {

/// A member that is eligible to lead has no such entry.
inline constexpr const char* role_key = "role";
inline constexpr const char* observer_role = "observer";
inline constexpr const char* ineligible_role = "ineligible";

}  // namespace covey
