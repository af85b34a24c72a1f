#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace covey::tool {

/// Prints `lead` and then `text`, wrapped so that further lines begin under the first word.
void print_wrapped(std::string_view lead, std::string_view text);

}  // namespace covey::tool
