#pragma once

#include "stack/registry.h"

namespace covey {

/// Covey's own layers, and those that `register_layer` has added so far. Thread-safe.
/// Exported for covey::work, which must see the same ones.
COVEY_API Registry builtin_registry();

}  // namespace covey
