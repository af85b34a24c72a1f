#pragma once

#include <string_view>

namespace covey::store {

/// Whether every store accepts it as text: well-formed UTF-8 without NUL.
bool is_text(std::string_view bytes);

}  // namespace covey::store
