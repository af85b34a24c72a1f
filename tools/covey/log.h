#pragma once

#include "covey/log.h"

namespace covey::tool {

/// Writes timed lines to standard error, from the level that `COVEY_LOG` names (debug, info,
/// warning or error), or else from `level`. Throws `ConfigError` for any other name.
LogSink stderr_log(LogLevel level = LogLevel::info);

}  // namespace covey::tool
