#pragma once

#include <memory>

#include "covey/protocol.h"

namespace covey {

/// The `create` of every transport. The layer frames batches, routes them by the view, and keeps
/// other clusters out; the `Wire` that the host opens for it moves the bytes.
std::unique_ptr<Protocol> create_transport(Environment& environment, const Attributes& attributes);

}  // namespace covey
