#pragma once

#include "stack/resolve.h"

// These throw the `ConfigError` that the layer would meet as it starts in that stack. They read the
// layer's files, and contact no server.
namespace covey {

void check_kube_ping(const Attributes& attributes, const ResolvedStack& stack);
void check_s3_ping(const Attributes& attributes, const ResolvedStack& stack);

}  // namespace covey
