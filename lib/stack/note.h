#pragma once

#include <string>

namespace covey {

/// A remark on a configuration that is not an error, such as a layer that Covey added to a stack.
struct Note {
  /// Notes are listed in this order.
  enum class Severity {
    warning,  ///< The configuration probably does not do what its author meant.
    info,     ///< Covey added, moved or translated something.
    ignored,  ///< Something that was written has no effect in Covey, and needs none.
  };

  Severity severity = Severity::info;
  std::string text;  ///< The whole line, as it is shown to the user.
};

}  // namespace covey
