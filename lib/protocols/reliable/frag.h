#pragma once

#include "covey/protocol.h"
#include "stack/resolve.h"

namespace covey {

/// FRAG: cuts batches to fit the transport's frames, and puts them together again.
LayerType frag_layer();

// On a stack that sends runs, FRAG passes a reliable batch down as one fragment, however large. The
// send windows cut it with these.

bool is_fragment(const Batch& batch);
/// The most data in a fragment whose headers and data may take `room` bytes.
std::size_t max_fragment_bytes(const ResolvedStack& stack, std::size_t room);
/// A part of a fragment's data, as a fragment of its own.
Batch part_of_fragment(Batch fragment, std::size_t offset, std::size_t length);

}  // namespace covey
