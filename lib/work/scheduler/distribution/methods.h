#pragma once

#include <memory>

#include "covey/scheduling.h"

namespace covey::scheduler {

/// Returns the built-in method that `DistributionOnWeight` names. It never answers `built_in`, and
/// always moves an instance that must leave.
std::unique_ptr<DistributionPolicy> builtin_method(bool by_weight);

}  // namespace covey::scheduler
