#pragma once

#include "config/settings.h"
#include "doctor/report.h"
#include "doctor/survey.h"

namespace covey::tool::doctor {

/// Reports on the store and both channels of a node with these settings. Takes the wait and the
/// peers from `load`. Throws `ConfigError` for wrong settings.
void examine_node(config::Settings& settings, Target load, Report& report);

}  // namespace covey::tool::doctor
