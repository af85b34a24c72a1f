#pragma once

#include <memory>

#include "covey/protocol.h"

namespace covey {

/// SEQUENCER, as it works above FLUSH.
std::unique_ptr<Protocol> create_view_sequencer(Environment& environment,
                                                const Attributes& attributes);

}  // namespace covey
