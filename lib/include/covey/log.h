#pragma once

#include <functional>
#include <string_view>

namespace covey {

enum class LogLevel { debug, info, warning, error };

/// Receives the library's log lines. It is called from Covey's
/// threads, so it must be thread-safe. A channel drops lines, and says so, rather than wait for it.
using LogSink = std::function<void(LogLevel, std::string_view)>;

}  // namespace covey
