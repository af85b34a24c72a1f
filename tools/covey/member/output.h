#pragma once

#include <string_view>

namespace covey::tool {

/// Writes to standard output, never in the middle of another thread's text. Returns false if the
/// reader has gone.
bool write_output(std::string_view text);
/// Returns once the reader of standard output has gone, or `stop` is readable.
void await_output_closed(int stop);

}  // namespace covey::tool
