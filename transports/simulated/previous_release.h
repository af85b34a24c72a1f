#pragma once

#include "stack/resolve.h"

namespace covey::sim {

/// Adds a layer under GMS that removes, in both directions, what release 0.1 does not know: votes,
/// refusals and electorates. With feature level 1, a member then looks like one of that release.
/// `tools/test-long` runs the real one.
void act_as_previous_release(ResolvedStack& stack);

}  // namespace covey::sim
