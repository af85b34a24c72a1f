#pragma once

#include <memory>
#include <string_view>

#include "covey/scheduling.h"

namespace covey::scheduler {

inline constexpr std::string_view fair_share_policy = "FairShareSchedulingPolicy";
inline constexpr std::string_view basic_policy = "BasicSchedulingPolicy";

/// Takes either name above, alone or after a Java package. Null for any other.
std::shared_ptr<SchedulingPolicy> builtin_policy(std::string_view name);

}  // namespace covey::scheduler
