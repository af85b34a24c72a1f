#pragma once

#include <string>

#include "covey/log.h"

namespace covey::tool {

/// Writes timed lines to standard error, from the level that `COVEY_LOG` names (debug, info,
/// warning or error), or else from `level`. The format is `text` or `json`; if none is given,
/// `COVEY_LOG_FORMAT` names it. Throws `ConfigError` for any other name. The sink never blocks.
/// Call this on the main thread.
LogSink stderr_log(LogLevel level = LogLevel::info, std::string format = {});

/// Waits up to a second for the queued lines to be written, before the process exits. Returns false
/// if standard error has not taken them all.
bool flush_logs();

}  // namespace covey::tool
