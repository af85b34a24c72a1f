#pragma once

#include <memory>
#include <string_view>

#include "covey/scheduling.h"

namespace covey::scheduler {

inline constexpr std::string_view fair_share_policy = "FairShareSchedulingPolicy";
inline constexpr std::string_view basic_policy = "BasicSchedulingPolicy";

/// Returns the policy with one of the two names above, which may follow a Java package name.
/// Returns null for any other name.
std::shared_ptr<SchedulingPolicy> builtin_policy(std::string_view name);

}  // namespace covey::scheduler
