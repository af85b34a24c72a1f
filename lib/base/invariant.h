#pragma once

#include <fmt/core.h>

#include <source_location>
#include <stdexcept>
#include <string_view>

namespace covey {

/// Covey's own state contradicts itself. Going on could lose or repeat work, so the node stops.
class BrokenInvariant : public std::logic_error {
 public:
  using std::logic_error::logic_error;
};

/// Checks something that no input and no fault can make false. It is on in every build.
inline void invariant(bool holds, std::string_view claim,
                      std::source_location where = std::source_location::current()) {
  if (holds) return;
  const std::string_view path = where.file_name();
  throw BrokenInvariant(fmt::format("a bug in Covey: it does not hold that {} ({}:{})", claim,
                                    path.substr(path.rfind('/') + 1), where.line()));
}

}  // namespace covey
