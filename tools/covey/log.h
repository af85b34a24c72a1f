#pragma once

#include <string>

#include "covey/log.h"

namespace covey::tool {

/// Writes timed lines to standard error, from the level that `COVEY_LOG` names (debug, info,
/// warning or error), or else from `level`. The format is `text` or `json`; if none is given,
/// `COVEY_LOG_FORMAT` names it. Throws `ConfigError` for any other name. The sink never blocks.
/// Call this on the main thread.
LogSink stderr_log(LogLevel level = LogLevel::info, std::string format = {});

/// Gives the lines that are waiting a second to get out, before the process exits. False if
/// standard error has not taken them.
bool flush_logs();

}  // namespace covey::tool
