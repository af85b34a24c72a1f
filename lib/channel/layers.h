#pragma once

#include "stack/registry.h"

namespace covey {

/// Covey's own layers, and those that `register_layer` has added so far. Thread-safe.
Registry builtin_registry();

}  // namespace covey
