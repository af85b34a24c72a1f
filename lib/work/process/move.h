#pragma once

#include <string>

#include "process/graph.h"

namespace covey::process {

/// Returns the position in `to` of an instance that is moved there from `from`, which may be null
/// if it is not known. That is the step named `at`, or by default the one with the name of the
/// instance's present step. Throws `ConfigError` unless exactly one step has that name.
Position moved_position(const store::Instance& row, const Graph* from, const Graph& to,
                        const std::string& at);

}  // namespace covey::process
